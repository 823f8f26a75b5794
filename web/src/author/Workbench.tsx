import "./author.css";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Bookmark, Check, CircleX, TriangleAlert, Undo2 } from "lucide-react";
import { type ReactNode, useMemo, useState } from "react";
import { type Api, api, body, useServer } from "../api/client";
import Editor, { type Mark } from "../editor/Editor";
import { OutlineGraph } from "../graph/OutlineGraph";
import { Button } from "../ui/controls";
import { Dialog } from "../ui/Dialog";
import { Empty, Problem } from "../ui/feedback";
import { plural } from "../ui/format";
import { useDebounced } from "../ui/hooks";
import { Split } from "../ui/Split";
import { Status } from "../ui/status";
import type { Draft } from "./draft";
import { SaveDialog } from "./SaveDialog";

interface Props {
  draft: Draft;
  heading: ReactNode;
  actions: ReactNode;
  /** Fields beside the arguments. */
  options?: ReactNode;
  error?: Error | null;
  onSaved?: (name: string) => void;
}

type Meta = { name?: string; parameters?: Record<string, { description?: string; required?: boolean } | null> };

/** The editor, with the script's outline and its arguments beside it. */
export function Workbench({ draft, heading, actions, options, error, onSaved }: Props) {
  const { canSave } = useServer();
  const [reveal, setReveal] = useState<{ line: number }>();
  const [dialog, setDialog] = useState<"save" | "revert">();
  const close = () => setDialog(undefined);

  const script = useDebounced(draft.script, 250);
  const check = useQuery({
    queryKey: ["parse", script],
    queryFn: ({ signal }) => body(api.POST("/api/parse", { body: { script }, signal })),
    enabled: script.trim() !== "",
    placeholderData: keepPreviousData,
    gcTime: 0,
  });
  const parsed = script.trim() ? check.data : undefined;
  // While the script is broken, the outline stays as it last was.
  const [valid, setValid] = useState<Api["Parsed"]>();
  if (parsed?.ok && parsed !== valid) setValid(parsed);
  const meta = valid?.meta as Meta | undefined;
  const steps = valid?.outline?.nodes ?? [];

  const marks = useMemo(
    () =>
      (parsed?.problems ?? []).map(
        ({ line, column, message }): Mark => ({
          line: line ?? 1,
          column: column ?? 0,
          message,
          severity: parsed?.ok ? "warning" : "error",
        }),
      ),
    [parsed],
  );

  const source = (
    <div className="fill sheet">
      <Editor
        label="Script"
        text={draft.script}
        onChange={(script) => draft.change({ script })}
        marks={marks}
        reveal={reveal}
      />
      <div className="verdict small" role="status">
        {parsed?.ok && marks.length === 0 && (
          <Status
            look={{
              label: `No problems · ${plural(parsed.outline?.agentCallSites ?? 0, "agent call")}`,
              tone: "green",
              icon: Check,
            }}
          />
        )}
        {[...marks.entries()].map(([index, { line, message, severity }]) => (
          <button key={index} type="button" className="row" onClick={() => setReveal({ line })}>
            <Status
              look={
                severity === "error"
                  ? { label: `Line ${line}`, tone: "red", icon: CircleX }
                  : { label: `Line ${line}`, tone: "amber", icon: TriangleAlert }
              }
            />
            {message}
          </button>
        ))}
        {check.error && `The script was not checked. ${check.error.message}`}
      </div>
    </div>
  );

  const outline = (
    <div className="fill sheet">
      {steps.length > 0 ? (
        <OutlineGraph outline={steps} stale={!parsed?.ok} onReveal={setReveal} />
      ) : (
        <Empty title="No outline">The script's phases and calls are drawn here as you write.</Empty>
      )}
    </div>
  );

  const inputs = (
    <div className="padded stack">
      <label className="field">
        <span>Arguments, as JSON or plain text</span>
        <textarea
          className="input mono"
          rows={3}
          spellCheck={false}
          value={draft.args}
          onChange={(event) => draft.change({ args: event.target.value })}
        />
      </label>
      {meta?.parameters && (
        <dl className="value small">
          {Object.entries(meta.parameters).flatMap(([name, parameter]) => [
            <dt key={`name ${name}`}>{name}</dt>,
            <dd key={`about ${name}`}>
              {String(parameter?.description ?? "")} {parameter?.required && <strong>(required)</strong>}
            </dd>,
          ])}
        </dl>
      )}
      {options}
    </div>
  );

  return (
    <>
      <div className="toolbar">
        {heading}
        {draft.edited && (
          <Button look="quiet" icon={Undo2} onClick={() => setDialog("revert")}>
            Discard edits
          </Button>
        )}
        {draft.tooLarge && (
          <Status look={{ label: "Too large to keep if you leave this page", tone: "amber", icon: TriangleAlert }} />
        )}
        <span className="grow" />
        {canSave && (
          <Button icon={Bookmark} shortcut="$mod+s" onClick={() => setDialog("save")}>
            Save
          </Button>
        )}
        {actions}
      </div>
      {error && (
        <div className="toolbar refusal">
          <Problem error={error} />
        </div>
      )}
      <Split
        id="author"
        share={42}
        first={source}
        second={<Split id="inputs" orientation="vertical" share={36} first={outline} second={inputs} />}
      />
      {dialog === "save" && (
        <SaveDialog name={meta?.name ?? ""} script={draft.script} onSaved={onSaved} onClose={close} />
      )}
      {dialog === "revert" && (
        <Dialog
          title="Discard your edits?"
          onClose={close}
          action={{ label: "Discard", danger: true, run: async () => draft.discard() }}
        >
          <p>The script and its arguments go back to how they were when you opened them.</p>
        </Dialog>
      )}
    </>
  );
}
