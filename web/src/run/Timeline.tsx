import "./timeline.css";
import { Zap } from "lucide-react";
import { useMemo, useState } from "react";
import { type Api, useNow } from "../api/client";
import { Toggle } from "../ui/controls";
import { count, duration, plural } from "../ui/format";
import { useParam } from "../ui/hooks";
import { agentLook, Status } from "../ui/status";
import { VirtualList } from "../ui/VirtualList";
import { NoAgents, remark, timeTaken, useAgentFilter } from "./agents";
import { AgentLink } from "./links";
import { type Agent, byPhase, elapsed, type Phase, type RunState } from "./model";

type Span = Api["Span"];

const SPAN_NAMES = { queued: "Queued", waiting: "Waiting", working: "Working", retried: "Failed attempt" };

/** Round lengths of time, in milliseconds. */
const STEPS = [1, 2, 5, 10, 20, 50, 100, 200, 500].concat(
  [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600].map((seconds) => seconds * 1000),
);

function ticks(length: number) {
  const step = STEPS.find((it) => length / it <= 7) ?? Math.ceil(length / 7 / 86_400_000) * 86_400_000;
  return Array.from({ length: Math.ceil((0.94 * length) / step) }, (_, index) => index * step);
}

/** The server leaves the spans out when they are just these two. */
function spansOf({ spans, issuedAt, startedAt, endedAt }: Agent): Span[] {
  const queued: Span = { kind: "queued", from: issuedAt, to: startedAt ?? endedAt };
  return spans ?? (startedAt == null ? [queued] : [queued, { kind: "working", from: startedAt, to: endedAt }]);
}

/** A phase with more agents than this is shown as a sample at first, so that the whole run fits the screen. */
const LARGE_PHASE = 60;

/** Some agents from all along a phase, with the first that failed and that are on the critical path. */
function sample(agents: Agent[], critical: Set<number>) {
  const stride = Math.ceil(agents.length / 5);
  const first = (holds: (agent: Agent) => boolean) => agents.filter(holds).slice(0, 2);
  const chosen = new Set([...first((it) => it.status === "error"), ...first((it) => critical.has(it.agent))]);
  return agents.filter((agent, index) => index % stride === 0 || chosen.has(agent));
}

export function Timeline({ run, agents, criticalPath }: RunState) {
  const now = Math.max(1, elapsed(run, useNow(run.live)));
  const [unfolded, setUnfolded] = useState<number[]>([]);
  const { shown, toolbar } = useAgentFilter(run, agents);
  const [onlyCritical, setOnlyCritical] = useParam("critical");
  const critical = useMemo(() => new Set(criticalPath), [criticalPath]);
  const filtered = onlyCritical || shown.length < agents.length;
  const isLarge = (phase: Phase) => !filtered && phase.agents.length > LARGE_PHASE;
  const isSampled = (phase: Phase) => isLarge(phase) && !unfolded.includes(phase.index);
  const rows = byPhase(run, onlyCritical ? shown.filter(({ agent }) => critical.has(agent)) : shown).flatMap<
    Phase | Agent
  >((phase) =>
    phase.agents.length > 0 ? [phase, ...(isSampled(phase) ? sample(phase.agents, critical) : phase.agents)] : [],
  );

  const share = (ms: number) => `${(100 * ms) / now}%`;
  const place = (from: number, to?: number | null) => ({ left: share(from), width: share((to ?? now) - from) });

  function phaseRow(phase: Phase) {
    const { title, agents, index } = phase;
    const from = agents[0]?.issuedAt ?? 0;
    const to = agents.reduce((last, agent) => Math.max(last, agent.endedAt ?? now), 0);
    return (
      <div className="list-row phase-row">
        <span className="row">
          <strong className="clip">{title}</strong>
          {isLarge(phase) ? (
            <button
              type="button"
              className="link small number"
              onClick={() =>
                setUnfolded(isSampled(phase) ? [...unfolded, index] : unfolded.filter((it) => it !== index))
              }
            >
              {isSampled(phase) ? `A sample. Show all ${count(agents.length)}` : "Show a sample"}
            </button>
          ) : (
            <span className="count number">{plural(agents.length, "agent")}</span>
          )}
        </span>
        <div className="track">
          <i data-span="phase" style={place(from, to)} />
        </div>
        <span className="number muted small">{duration(to - from)}</span>
      </div>
    );
  }

  function agentRow(agent: Agent) {
    const look = agentLook(agent);
    return (
      <AgentLink agent={agent.agent} className="list-row" title={remark(run, agent)}>
        <span className="row">
          <Status look={look} as="icon" />
          <span className="clip">{agent.label}</span>
          {critical.has(agent.agent) && <Zap role="img" aria-hidden={false} aria-label="On the critical path" />}
        </span>
        <div
          className="track"
          data-tone={agent.status === "running" ? "blue" : look.tone}
          data-critical={critical.has(agent.agent) || undefined}
        >
          {agent.reusedFrom ? (
            <i data-span="reused" style={{ left: share(agent.issuedAt) }} />
          ) : (
            [...spansOf(agent).entries()].map(([index, { kind, from, to, why }]) => (
              <i
                key={index}
                data-span={kind}
                style={place(from, to)}
                title={`${SPAN_NAMES[kind]} ${duration((to ?? now) - from)}${why ? `: ${why}` : ""}`}
              />
            ))
          )}
        </div>
        <span className="number muted small">{timeTaken(agent, now)}</span>
      </AgentLink>
    );
  }

  return (
    <div className="fill list timeline">
      {toolbar(
        <Toggle checked={Boolean(onlyCritical)} onChange={(on) => setOnlyCritical(on ? "1" : "")}>
          Critical path only
        </Toggle>,
      )}
      <div className="list-row head" aria-hidden>
        <span>Agent</span>
        <div className="track">
          {run.pauses.map(({ from, to }) => (
            <i key={from} data-span="pause" title="Paused" style={place(from, to)} />
          ))}
          {ticks(now).map((at) => (
            <span key={at} className="tick" style={{ left: share(at) }}>
              {at === 0 ? 0 : duration(at)}
            </span>
          ))}
        </div>
        <span className="number">Time</span>
      </div>
      {rows.length === 0 ? (
        <NoAgents run={run} />
      ) : (
        <VirtualList label="Timeline" items={rows} height={26}>
          {(row) => ("agents" in row ? phaseRow(row) : agentRow(row))}
        </VirtualList>
      )}
      <div className="legend row wrap small muted" data-tone="green">
        {Object.entries({ ...SPAN_NAMES, reused: "Reused", ...(run.pauses.length > 0 && { pause: "Run paused" }) }).map(
          ([kind, name]) => (
            <span key={kind} className="row">
              <i data-span={kind} /> {name}
            </span>
          ),
        )}
        <span className="row">
          <Zap /> Critical path: the calls that set the run's length
        </span>
      </div>
    </div>
  );
}
