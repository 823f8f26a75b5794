import { ChevronRight, CircleSlash } from "lucide-react";
import { memo, type ReactNode, useState } from "react";
import type { Api } from "../api/client";
import { CopyButton } from "../ui/controls";
import { Notice } from "../ui/feedback";
import { clock, duration, plural } from "../ui/format";
import { AGENT_LOOKS, type Look, Status, spentTokens } from "../ui/status";
import { Diff, Prose, Verbatim } from "../ui/text";

type Entry = Api["Entry"];
type Of<Type> = Extract<Entry, { type: Type }>;
type Call = Api["ToolCall"];

const SPEAKERS = { script: "Prompt", person: "Message" };
const UNFINISHED: Look = { label: "No result", tone: "grey", icon: CircleSlash };
/** How many of the latest steps are laid out at first. */
const RECENT = 120;

export function Transcript({ prompt, entries, working }: { prompt: string; entries: Entry[]; working: boolean }) {
  const [hidden, setHidden] = useState(Math.max(0, entries.length - RECENT));
  const steps: ReactNode[] = [];
  // Going backwards, a reply meets the results of its own calls, even if a provider uses an id twice.
  let results = new Map<string, Of<"toolResult">>();
  let latest = working;

  for (let index = entries.length - 1; index >= hidden; index--) {
    const entry = entries[index] as Entry;
    if (entry.type === "toolResult") results.set(entry.id, entry);
    if (entry.type === "reply") {
      const calls = [...entry.toolCalls.entries()].map(([at, call]) => (
        <ToolCall key={at} call={call} askedAt={entry.at} result={results.get(call.id)} working={latest} />
      ));
      steps.push(
        <div key={index} className="step">
          <Reply entry={entry} />
          {calls}
        </div>,
      );
      results = new Map();
      latest = false;
    }
    if (entry.type === "user") {
      steps.push(
        entry.source === "runner" ? (
          <Fold
            key={index}
            summary={<span className="clip muted small">From Convoke: {entry.text.slice(0, 200)}</span>}
          >
            <Verbatim text={entry.text} />
          </Fold>
        ) : (
          <Said key={index} speaker={SPEAKERS[entry.source]} at={entry.at} text={entry.text} />
        ),
      );
    }
    if (entry.type === "note") {
      steps.push(
        <Notice key={index} tone="grey">
          {entry.text}
        </Notice>,
      );
    }
    if (entry.type === "compaction") {
      steps.push(
        <Fold key={index} summary="The conversation so far was summarised, to fit the context">
          <Prose text={entry.summary} />
        </Fold>,
      );
    }
    if (index > 0 && entries[index - 1]?.attempt !== entry.attempt) {
      steps.push(
        <h3 key={`attempt ${index}`} className="attempt">
          A new attempt
        </h3>,
      );
    }
  }

  return (
    <>
      {(hidden > 0 || !entries.some((entry) => entry.type === "user" && entry.source === "script")) && (
        <Said speaker="Prompt" text={prompt} />
      )}
      {hidden > 0 && (
        <button type="button" className="link" onClick={() => setHidden(Math.max(0, hidden - RECENT))}>
          Show earlier steps ({plural(hidden, "step")} left)
        </button>
      )}
      {steps.reverse()}
    </>
  );
}

/** Its content is only laid out while it is open. */
export function Fold({ summary, children, ...initial }: { summary: ReactNode; open?: boolean; children: ReactNode }) {
  const [open, setOpen] = useState(initial.open ?? false);
  return (
    <details className="fold" open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary className="row">
        <ChevronRight className="chevron muted" />
        {summary}
      </summary>
      {open && <div className="unfolded">{children}</div>}
    </details>
  );
}

function Said({ speaker, at, text }: { speaker: string; at?: number; text: string }) {
  return (
    <div className="step said">
      <div className="row byline">
        <h3 className="grow">{speaker}</h3>
        {at && <time>{clock(at)}</time>}
      </div>
      <Prose text={text} />
    </div>
  );
}

const Reply = memo(({ entry }: { entry: Of<"reply"> }) => (
  <>
    <div className="row byline">
      <h3>Agent</h3>
      {entry.text && <CopyButton what="the reply" text={() => entry.text} />}
      <span className="grow" />
      {entry.usage && <span>{spentTokens(entry.usage)} tokens ·</span>}
      <time>{clock(entry.at)}</time>
    </div>
    {entry.reasoning && (
      <Fold summary={<span className="muted">Reasoning</span>}>
        <Prose text={entry.reasoning} />
      </Fold>
    )}
    {entry.text && <Prose text={entry.text} />}
    {entry.truncated && <Notice tone="amber">The provider cut this reply off at its output limit.</Notice>}
  </>
));

/** A call's arguments by name, or whatever a model sent in their place. */
function argumentsOf(call: Call): [string, unknown][] {
  try {
    const parsed: unknown = JSON.parse(call.arguments);
    return typeof parsed === "object" && parsed ? Object.entries(parsed) : [["arguments", parsed]];
  } catch {
    return [["arguments", call.arguments]];
  }
}

const ToolCall = memo(
  ({
    call,
    askedAt,
    result,
    working,
  }: {
    call: Call;
    askedAt: number;
    result?: Of<"toolResult">;
    working: boolean;
  }) => {
    const values = argumentsOf(call).map(
      ([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value)] as const,
    );
    const look = result ? AGENT_LOOKS[result.isError ? "error" : "done"] : working ? AGENT_LOOKS.running : UNFINISHED;
    const summary = (
      <>
        <strong className="mono">{call.name}</strong>
        <span className="grow clip muted mono">{call.path ?? values[0]?.[1].slice(0, 200)}</span>
        {result && <span className="muted small">{duration(result.at - askedAt)}</span>}
        <Status look={look} as="icon" />
      </>
    );
    return (
      <Fold summary={summary} open={Boolean(call.diff)}>
        {call.diff ? (
          <Diff patch={call.diff} />
        ) : (
          <dl className="value">
            {values.flatMap(([name, value]) => [
              <dt key={`name ${name}`}>{name}</dt>,
              <dd key={`value ${name}`}>
                <Verbatim text={value} />
              </dd>,
            ])}
          </dl>
        )}
        {result && (!call.diff || result.isError) && (
          <div className="output">
            <Verbatim text={result.output} />
            {result.image && <img src={result.image} alt={result.output} />}
          </div>
        )}
      </Fold>
    );
  },
);
