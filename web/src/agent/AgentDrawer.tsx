import "./agent.css";
import { ChevronDown, ChevronUp, Hourglass, X } from "lucide-react";
import { useEffect, useRef } from "react";
import { Link } from "wouter";
import { type Api, useNow } from "../api/client";
import { useStream } from "../api/stream";
import { agentCost, timeTaken } from "../run/agents";
import { type Agent, elapsed, type Run, type RunState, waitingFor } from "../run/model";
import { Answer } from "../run/Result";
import { Button } from "../ui/controls";
import { Empty, Notice, Pending } from "../ui/feedback";
import { tokens } from "../ui/format";
import { useParam } from "../ui/hooks";
import { agentLook, Status } from "../ui/status";
import { Verbatim } from "../ui/text";
import { AgentControls } from "./AgentControls";
import { Fold, Transcript } from "./Transcript";

type Session = Api["AgentUpdate"];

const foldSession = (held: Session | undefined, update: Session): Session => ({
  ...held,
  ...update,
  entries: (held?.entries ?? []).slice(0, update.from).concat(update.entries),
});

export function AgentDrawer({ number, run, agents }: { number: number } & RunState) {
  const [, select] = useParam("agent");
  const agent = agents[number - 1];
  const step = (to: number) => ({ disabled: !agents[to - 1], onClick: () => select(String(to)) });
  return (
    <aside className="fill sheet drawer" aria-label="Agent">
      <header className="stack">
        <div className="row">
          <h2 className="clip" title={agent?.label}>
            {agent?.label}
          </h2>
          {agent && <Status look={agentLook(agent)} as="pill" />}
          <span className="grow" />
          <Button look="quiet" icon={ChevronUp} title="Previous agent" shortcut="BracketLeft" {...step(number - 1)} />
          <Button look="quiet" icon={ChevronDown} title="Next agent" shortcut="BracketRight" {...step(number + 1)} />
          <Button look="quiet" icon={X} title="Close" shortcut="Escape" onClick={() => select("")} />
        </div>
        {agent && <Particulars run={run} agent={agent} />}
      </header>
      {agent ? (
        <Conversation key={`session ${number}`} run={run} agent={agent} />
      ) : (
        <Empty title="This run has no such agent" />
      )}
      {agent && run.canControl && <AgentControls key={`controls ${number}`} run={run} agent={agent} />}
    </aside>
  );
}

function Particulars({ run, agent }: { run: Run; agent: Agent }) {
  const now = elapsed(run, useNow(run.live));
  const spent = agent.tokens
    ? `${tokens(agent.tokens)} tokens · ${agentCost(agent)}${agent.reusedFrom ? " saved" : ""}`
    : "";
  return (
    <>
      <p className="muted">
        {[`#${agent.agent}`, run.phases[agent.phase]?.title, agent.model].filter(Boolean).join(" · ")}
        {agent.line > 0 && (
          <>
            {" · "}
            <Link className="link" href={`/runs/${run.runId}/script?line=${agent.line}&agent=${agent.agent}`}>
              line {agent.line}
            </Link>
          </>
        )}
      </p>
      <p className="spent">{[timeTaken(agent, now), spent].filter(Boolean).join(" · ")}</p>
    </>
  );
}

function Conversation({ run, agent }: { run: Run; agent: Agent }) {
  const { state: session, error } = useStream(`/api/streams/runs/${run.runId}/agents/${agent.agent}`, foldSession);
  const scroller = useRef<HTMLElement>(null);
  // A working agent is followed until the reader scrolls away from the end.
  const following = useRef(agent.status === "running");
  useEffect(() => {
    const content = scroller.current?.firstElementChild;
    if (!content) return;
    const observer = new ResizeObserver(() => following.current && scroller.current?.scrollTo(0, content.scrollHeight));
    observer.observe(content);
    return () => observer.disconnect();
  }, []);

  const waiting = waitingFor(run, agent);
  const last = session?.entries.at(-1);
  const answerShown = last?.type === "reply" && last.text === session?.result;
  return (
    <section
      ref={scroller}
      className="scroll"
      aria-label="Transcript"
      // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it.
      tabIndex={0}
      onScroll={({ currentTarget: it }) => {
        following.current = it.scrollHeight - it.scrollTop - it.clientHeight < 60;
      }}
    >
      <div className="padded stack">
        {agent.reusedFrom && (
          <p className="muted">
            This answer was reused, and cost nothing here. It comes from{" "}
            <Link className="link mono" href={`/runs/${agent.reusedFrom}`}>
              {agent.reusedFrom}
            </Link>
            .
          </p>
        )}
        {session?.spec && <Setup spec={session.spec} />}
        {session && !error ? (
          <Transcript
            prompt={session.spec?.prompt ?? ""}
            entries={session.entries}
            working={agent.status === "running"}
          />
        ) : (
          <Pending error={error} />
        )}
        {waiting ? (
          <Notice tone="amber" icon={Hourglass}>
            Waiting for {waiting}
          </Notice>
        ) : (
          agent.status === "running" && <Status look={agentLook(agent)} />
        )}
        {agent.error && agent.status !== "done" && (
          <Notice tone="red">
            <p>
              {agent.endedAt == null && "The last attempt failed: "}
              <strong className="mono">{agent.error.code}</strong>
            </p>
            <Verbatim text={agent.error.message} />
          </Notice>
        )}
        {agent.status === "done" && session?.result !== undefined && !answerShown && (
          <Answer title="Answer" value={session.result} />
        )}
      </div>
    </section>
  );
}

function Setup({ spec }: { spec: Api["AgentSpec"] }) {
  const { runner, agentType, effort, isolated, readOnly, role, schema } = spec;
  const traits = [
    runner && `${runner} runner`,
    agentType,
    effort && `${effort} effort`,
    isolated && "own worktree",
    readOnly && "read-only",
    !!schema && "schema",
  ];
  const summary = traits.filter(Boolean).join(" · ");
  if (!role && !schema) return <p className="muted small">{summary}</p>;
  return (
    <Fold summary={<span className="muted small">{summary}</span>}>
      {role && <Verbatim text={role} />}
      {!!schema && <Verbatim text={JSON.stringify(schema, null, 2)} />}
    </Fold>
  );
}
