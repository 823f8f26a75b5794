import type { ReactNode } from "react";
import { Choices, Search } from "../ui/controls";
import { Empty } from "../ui/feedback";
import { count, dollars, duration, matcher, plural } from "../ui/format";
import { useParam } from "../ui/hooks";
import { AGENT_LOOKS, standing } from "../ui/status";
import { type Agent, phaseTitle, type Run, waitingFor } from "./model";

/** Why an agent waits or failed, if it does or did. */
export function remark(run: Run, agent: Agent) {
  const waiting = waitingFor(run, agent);
  if (waiting) return `Waiting for ${waiting}`;
  if (agent.retries && agent.status !== "error") return plural(agent.retries + 1, "attempt");
  return agent.error?.message;
}

/** `now` counts from the run's start. */
export const timeTaken = ({ startedAt, endedAt, reusedFrom }: Agent, now: number) =>
  startedAt == null || reusedFrom ? "" : duration((endedAt ?? now) - startedAt);

export const agentCost = (agent: Agent) => (agent.tokens ? dollars(agent.cost) : "");

/** The agents that the address asks for, and the toolbar that changes it. */
export function useAgentFilter(run: Run, agents: Agent[]) {
  const [query, setQuery] = useParam("q");
  const [status, setStatus] = useParam("status");
  const [phase, setPhase] = useParam("phase");

  const matches = matcher(query);
  const found = agents.filter(
    (it) =>
      (!phase || it.phase === Number(phase)) &&
      matches(`#${it.agent}`, it.label, it.model, it.error?.code, it.error?.message),
  );
  const groups = Object.groupBy(found, standing) as Record<string, Agent[] | undefined>;
  const options = Object.entries(AGENT_LOOKS)
    .map(([value, { label }]) => ({ value, label, count: groups[value]?.length ?? 0 }))
    .filter((option) => option.count > 0 || option.value === status);
  const phases = Object.keys(run.phases);

  const toolbar = (more?: ReactNode) => (
    <div className="toolbar">
      <Search label="Search agents" value={query} onChange={setQuery} />
      {phases.length > 1 && (
        <select className="input" aria-label="Phase" value={phase} onChange={(event) => setPhase(event.target.value)}>
          <option value="">All phases</option>
          {phases.map((index) => (
            <option key={index} value={index}>
              {phaseTitle(run, Number(index))}
            </option>
          ))}
        </select>
      )}
      <Choices
        label="Status"
        options={[{ value: "", label: "All", count: found.length }, ...options]}
        value={status}
        onChange={setStatus}
      />
      {more}
    </div>
  );
  return { shown: status ? (groups[status] ?? []) : found, toolbar };
}

export function NoAgents({ run }: { run: Run }) {
  const { total } = run.counts;
  if (total > 0) return <Empty title={`None of the ${count(total)} agents matches`} />;
  return <Empty title={run.live ? "No agent has been called yet" : "This run called no agent"} />;
}
