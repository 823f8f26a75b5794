import { autocompletion, closeBrackets, closeBracketsKeymap } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { javascript } from "@codemirror/lang-javascript";
import { bracketMatching, indentOnInput } from "@codemirror/language";
import { type Diagnostic, lintKeymap, setDiagnostics } from "@codemirror/lint";
import { searchKeymap } from "@codemirror/search";
import { EditorState, type Text, Transaction } from "@codemirror/state";
import { EditorView, highlightActiveLine, keymap, lineNumbers } from "@codemirror/view";
import { useEffect, useEffectEvent, useLayoutEffect, useRef, useState } from "react";
import { dialectCompletion } from "./completion";
import { theme } from "./theme";

/** Lines and columns count from 1. */
export interface Mark {
  line: number;
  column: number;
  severity: "error" | "warning";
  message: string;
}

interface Props {
  label: string;
  text: string;
  /** Without it the text is read-only. */
  onChange?: (text: string) => void;
  marks?: Mark[];
  /** Each new object moves the cursor to its line. */
  reveal?: { line: number };
}

const lineAt = (text: Text, line: number) => text.line(Math.min(Math.max(line, 1), text.lines));

function diagnostic(text: Text, { line, column, severity, message }: Mark): Diagnostic {
  const { from, to, text: content } = lineAt(text, line);
  const before = column > 0 ? [...content].slice(0, column - 1).join("").length : content.search(/\S|$/);
  return { from: from + before, to, severity, message };
}

/** Left to itself, Chromium gives what is typed over a selection an inline style, which the page's policy forbids. */
const typeOverSelection = EditorView.domEventHandlers({
  beforeinput({ inputType, data }, view) {
    const { state } = view;
    const { from, to } = state.selection.main;
    if (inputType !== "insertText" || !data || from === to) return false;
    const insert = () => state.update(state.replaceSelection(data), { userEvent: "input.type", scrollIntoView: true });
    if (!state.facet(EditorView.inputHandler).some((handle) => handle(view, from, to, data, insert)))
      view.dispatch(insert());
    return true;
  },
});

const editing = [
  typeOverSelection,
  history(),
  indentOnInput(),
  closeBrackets(),
  autocompletion({ icons: false }),
  dialectCompletion,
  // Mod-Enter is the page's, and starts a run.
  keymap.of([
    ...closeBracketsKeymap,
    ...defaultKeymap.filter(({ key }) => key !== "Mod-Enter"),
    ...historyKeymap,
    ...lintKeymap,
  ]),
];

export default function Editor({ label, text, onChange, marks, reveal }: Props) {
  const host = useRef<HTMLDivElement>(null);
  const [view, setView] = useState<EditorView>();
  const changed = useEffectEvent((doc: Text) => onChange?.(doc.toString()));
  const create = useEffectEvent(
    (root: ShadowRoot) =>
      new EditorView({
        root,
        parent: root,
        doc: text,
        extensions: [
          theme,
          javascript(),
          lineNumbers(),
          highlightActiveLine(),
          bracketMatching(),
          keymap.of(searchKeymap),
          EditorView.lineWrapping,
          EditorView.contentAttributes.of({ "aria-label": label, tabindex: "0" }),
          EditorView.updateListener.of(({ transactions, state }) => {
            if (transactions.some((it) => it.docChanged && !it.annotation(Transaction.remote))) changed(state.doc);
          }),
          onChange ? editing : EditorState.readOnly.of(true),
        ],
      }),
  );

  useEffect(() => {
    if (!host.current) return;
    // In a shadow root CodeMirror constructs its style sheets, so the content security policy need allow no inline style.
    const created = create(host.current.shadowRoot ?? host.current.attachShadow({ mode: "open" }));
    setView(created);
    return () => created.destroy();
  }, []);

  // A later effect could see a text that a keystroke has overtaken.
  useLayoutEffect(() => {
    if (!view || view.state.toText(text).eq(view.state.doc)) return;
    view.dispatch({
      changes: { from: 0, to: view.state.doc.length, insert: text },
      annotations: Transaction.remote.of(true),
    });
  }, [view, text]);

  useEffect(() => {
    if (view && marks)
      view.dispatch(
        setDiagnostics(
          view.state,
          marks.map((mark) => diagnostic(view.state.doc, mark)),
        ),
      );
  }, [view, marks]);

  useEffect(() => {
    if (!view || !reveal) return;
    const { from } = lineAt(view.state.doc, reveal.line);
    view.dispatch({ selection: { anchor: from }, effects: EditorView.scrollIntoView(from, { y: "center" }) });
    if (!view.state.readOnly) view.focus();
  }, [view, reveal]);

  return <div ref={host} className="fill" />;
}
