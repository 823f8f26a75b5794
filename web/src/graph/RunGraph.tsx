import type { Node, NodeProps } from "@xyflow/react";
import { Link } from "wouter";
import { useNow } from "../api/client";
import { NoAgents, remark, timeTaken } from "../run/agents";
import { AgentLink } from "../run/links";
import { type Agent, elapsed, isOver, type Phase, type Run, type RunState } from "../run/model";
import { count, plural, tokens } from "../ui/format";
import { agentLook, fraction, Progress, Status, spentDollars, spentTokens } from "../ui/status";
import { Canvas, Ports } from "./Canvas";
import { Mosaic } from "./Mosaic";
import { type Dense, layOutRun } from "./runLayout";

function PhaseNode({ data: { run, phase, dense } }: NodeProps<Node<{ run: Run; phase: Phase; dense?: Dense }>>) {
  const { counts, usage, agents } = phase;
  return (
    <div className="phase-node" data-idle={agents.length === 0 || undefined}>
      <Ports />
      <header>
        <div className="row">
          <h2 className="grow clip">{phase.title}</h2>
          {counts.total > 0 && <span className="count">{fraction(counts)}</span>}
        </div>
        <div className="row tally small muted">
          <span className="clip">
            {usage.total > 0 ? `${spentTokens(usage)} tokens · ${spentDollars(usage)}` : plural(counts.total, "agent")}
          </span>
          {counts.error > 0 && (
            <span className="toned" data-tone="red">
              {count(counts.error)} failed
            </span>
          )}
        </div>
        <Progress counts={counts} />
      </header>
      {agents.length === 0 && (
        <p className="muted small idle">{isOver(run) ? "Nothing ran here" : "Nothing has run here yet"}</p>
      )}
      {dense && (
        <>
          <Mosaic agents={agents} columns={dense.across} />
          <div className="grow">
            {dense.named.map((agent) => (
              <AgentLink key={agent.agent} agent={agent.agent} className="row named">
                <Status look={agentLook(agent)} as="icon" />
                <span className="clip">
                  {agent.label} <span className="remark muted small">{remark(run, agent)}</span>
                </span>
              </AgentLink>
            ))}
          </div>
          <Link className="link small" href={`/runs/${run.runId}/agents?phase=${phase.index}`}>
            List all {plural(agents.length, "agent")}
          </Link>
        </>
      )}
    </div>
  );
}

function AgentNode({ data: { run, agent } }: NodeProps<Node<{ run: Run; agent: Agent }>>) {
  const now = elapsed(run, useNow(run.live && agent.status === "running"));
  const look = agentLook(agent);
  const detail =
    remark(run, agent) ?? (agent.tokens && !agent.reusedFrom ? `${tokens(agent.tokens)} tokens` : look.label);
  return (
    <AgentLink agent={agent.agent} className="agent-node" data-tone={look.tone} title={`${agent.label}\n${detail}`}>
      <Ports />
      <Status look={look} as="icon" />
      <strong className="clip">{agent.label}</strong>
      <span className="count">{timeTaken(agent, now)}</span>
      <span className="clip muted small">{detail}</span>
    </AgentLink>
  );
}

const NODE_TYPES = { phase: PhaseNode, agent: AgentNode };

export function RunGraph(state: RunState) {
  const drawing = layOutRun(state);
  return drawing.nodes.length > 0 ? (
    <Canvas
      caption={drawing.edges.length > 1 && "Heavy arrows mark the critical path"}
      label="Graph of the run"
      drawing={drawing}
      nodeTypes={NODE_TYPES}
    />
  ) : (
    <NoAgents run={state.run} />
  );
}
