import { HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { EditorView } from "@codemirror/view";
import { tags } from "@lezer/highlight";

const wash = (colour: string, percent: number) => `color-mix(in srgb, var(${colour}) ${percent}%, transparent)`;

const chrome = EditorView.theme({
  "&": { height: "100%", background: "var(--surface)", fontSize: "12.5px" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { fontFamily: "var(--mono)", fontVariantLigatures: "none", lineHeight: "1.7" },
  ".cm-content": { padding: "12px 0", caretColor: "var(--ink)" },
  ".cm-gutters": { border: "none", background: "var(--surface)", color: "var(--muted)", paddingLeft: "12px" },
  ".cm-lineNumbers .cm-gutterElement": { paddingRight: "12px" },
  ".cm-activeLine": { background: wash("--blue", 8) },
  "&.cm-focused .cm-matchingBracket, .cm-searchMatch": { background: wash("--amber", 20) },
  ".cm-tooltip, .cm-panels": {
    border: "1px solid var(--line-strong)",
    background: "var(--surface)",
    color: "var(--ink)",
  },
  ".cm-tooltip": { borderRadius: "var(--radius)", boxShadow: "0 6px 20px #0003", fontFamily: "var(--sans)" },
  ".cm-tooltip.cm-tooltip-autocomplete > ul": { fontFamily: "var(--mono)", "& > li": { padding: "3px 8px" } },
  ".cm-tooltip-autocomplete ul li[aria-selected]": { background: wash("--blue", 14), color: "var(--ink)" },
  ".cm-completionDetail": { color: "var(--muted)", fontStyle: "normal" },
  ".cm-tooltip.cm-completionInfo, .cm-diagnostic": { padding: "8px 10px" },
  ".cm-button, .cm-textfield": { background: "var(--sunken)", color: "var(--ink)", borderColor: "var(--line-strong)" },
});

const syntax = HighlightStyle.define([
  { tag: tags.keyword, color: "var(--violet)" },
  { tag: [tags.string, tags.regexp], color: "var(--green)" },
  { tag: [tags.number, tags.bool, tags.null], color: "var(--amber)" },
  { tag: tags.function(tags.variableName), color: "var(--blue)" },
  { tag: [tags.comment, tags.punctuation, tags.operator], color: "var(--muted)" },
]);

export const theme = [chrome, syntaxHighlighting(syntax)];
