import { ArrowDown } from "lucide-react";
import { useNow } from "../api/client";
import { tokens } from "../ui/format";
import { useParam } from "../ui/hooks";
import { agentLook, Status } from "../ui/status";
import { VirtualList } from "../ui/VirtualList";
import { agentCost, NoAgents, remark, timeTaken, useAgentFilter } from "./agents";
import { AgentLink } from "./links";
import { type Agent, elapsed, phaseTitle, type RunState } from "./model";

/** A reused agent's tokens and cost are an earlier run's. */
const spent = (agent: Agent) => !agent.reusedFrom;

export function AgentTable({ run, agents }: RunState) {
  const now = elapsed(run, useNow(run.live));
  const { shown, toolbar } = useAgentFilter(run, agents);
  const [sort, setSort] = useParam("sort");
  const [open] = useParam("agent");
  const measures: [string, (agent: Agent) => number][] = [
    ["Tokens", (agent) => (spent(agent) && agent.tokens) || 0],
    ["Cost", (agent) => (spent(agent) && agent.cost) || 0],
    ["Time", (agent) => (agent.endedAt ?? now) - (agent.startedAt ?? now)],
  ];
  const measure = measures.find(([name]) => name === sort)?.[1];

  return (
    <div className="fill list agents">
      {toolbar()}
      <div className="list-row head">
        <span className="number">#</span>
        <span>Status</span>
        <span>Agent</span>
        <span className="optional">Phase</span>
        <span className="optional">Model</span>
        {measures.map(([name]) => (
          <button
            key={name}
            type="button"
            className="number"
            title="Largest first"
            aria-pressed={sort === name}
            onClick={() => setSort(sort === name ? "" : name)}
          >
            {sort === name && <ArrowDown />} {name}
          </button>
        ))}
      </div>
      {shown.length === 0 ? (
        <NoAgents run={run} />
      ) : (
        <VirtualList
          label="Agents"
          items={measure ? shown.toSorted((a, b) => measure(b) - measure(a)) : shown}
          height={32}
          current={{ id: open, is: (agent) => agent.agent === Number(open) }}
        >
          {(agent) => (
            <AgentLink agent={agent.agent} className="list-row">
              <span className="number muted">{agent.agent}</span>
              <Status look={agentLook(agent)} />
              <span className="clip" title={remark(run, agent)}>
                {agent.label} <span className="remark muted">{remark(run, agent)}</span>
              </span>
              <span className="optional clip muted">{phaseTitle(run, agent.phase)}</span>
              <span className="optional clip muted mono">{agent.model}</span>
              <span className="number">{spent(agent) && agent.tokens ? tokens(agent.tokens) : ""}</span>
              <span className="number">{spent(agent) && agentCost(agent)}</span>
              <span className="number">{timeTaken(agent, now)}</span>
            </AgentLink>
          )}
        </VirtualList>
      )}
    </div>
  );
}
