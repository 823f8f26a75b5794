import { type Agent, byPhase, type Phase, type RunState } from "../run/model";
import { arrow, box, type Drawing } from "./Canvas";

const CARD = { width: 236, height: 48, rowGap: 8, columnGap: 36 };
const PHASE = { head: 62, padding: 12, gap: 64 };
/** A phase beyond these is drawn as a mosaic. */
const MOST = { rows: 9, columns: 6 };

const MOSAIC = { cell: 18, height: 220, named: 4, line: 24, foot: 46 };

export interface Dense {
  /** How many cells make a row. */
  across: number;
  /** The few agents that are listed below the cells. */
  named: Agent[];
}

function mosaicOf({ agents, counts }: Phase) {
  const width = agents.length > 1000 ? 496 : 312;
  const across = Math.ceil(width / Math.min(MOSAIC.cell, Math.sqrt((width * MOSAIC.height) / agents.length)));
  const having = (status: Agent["status"]) => agents.filter((it) => it.status === status).slice(0, MOSAIC.named);
  const open = [...having("running"), ...having("queued")];
  const failed = having("error").slice(0, Math.max(MOSAIC.named / 2, MOSAIC.named - open.length));
  const named = [...failed, ...open].slice(0, MOSAIC.named);
  // The list keeps its room while the phase runs, so that nothing jumps.
  const lines = counts.running + counts.queued > 0 ? MOSAIC.named : named.length;
  const height = (Math.ceil(agents.length / across) * width) / across + lines * MOSAIC.line + MOSAIC.foot;
  return { width, height, dense: { across, named } };
}

function gridOf(columns: Agent[][]) {
  const down = Math.max(1, ...columns.map((column) => column.length));
  return {
    width: Math.max(1, columns.length) * (CARD.width + CARD.columnGap) - CARD.columnGap,
    height: down * (CARD.height + CARD.rowGap) - CARD.rowGap + PHASE.padding,
    dense: undefined,
  };
}

/** A phase's agents in columns, each after the one that it waited for. Absent if they are too many. */
function columnsOf({ agents }: Phase, awaited: (agent: Agent) => number[]) {
  if (agents.length > MOST.rows * MOST.columns) return undefined;
  const depths = new Map<number, number>();
  const columns: Agent[][] = [];
  for (const agent of agents) {
    const depth = 1 + awaited(agent).reduce((deepest, it) => Math.max(deepest, depths.get(it) ?? -1), -1);
    depths.set(agent.agent, depth);
    columns[depth] = [...(columns[depth] ?? []), agent];
  }
  return columns.length <= MOST.columns && columns.every((column) => column.length <= MOST.rows) ? columns : undefined;
}

export function layOutRun({ run, agents, criticalPath }: RunState): Drawing {
  const nodes: Drawing["nodes"] = [];
  const cards = new Set<number>();
  const phases = byPhase(run, agents);
  // Only the first of the calls that one outcome led to lists what else they waited for.
  const siblings = Map.groupBy(agents, (agent) => agent.after);
  const awaited = ({ after }: Agent) => (after ? [after, ...(siblings.get(after)?.[0]?.joins ?? [])] : []);
  let [x, tallest, front] = [0, 0, 0];

  for (const phase of phases) {
    const columns = columnsOf(phase, awaited);
    const inner = columns ? gridOf(columns) : mosaicOf(phase);
    const [width, height] = [inner.width + 2 * PHASE.padding, PHASE.head + inner.height];
    nodes.push(box(`phase ${phase.index}`, "phase", { run, phase, dense: inner.dense }, [x, 0, width, height]));
    for (const [depth, column] of (columns ?? []).entries()) {
      for (const [row, agent] of column.entries()) {
        const left = x + PHASE.padding + depth * (CARD.width + CARD.columnGap);
        const top = PHASE.head + row * (CARD.height + CARD.rowGap);
        nodes.push({
          ...box(`agent ${agent.agent}`, "agent", { run, agent }, [left, top, CARD.width, CARD.height]),
          zIndex: 2,
        });
        cards.add(agent.agent);
      }
    }
    if (run.live && phase.agents.length > 0) front = x + width;
    x += width + PHASE.gap;
    tallest = Math.max(tallest, height);
  }

  const nodeOf = (agent: number) => (cards.has(agent) ? `agent ${agent}` : `phase ${agents[agent - 1]?.phase}`);
  const edges = new Map<string, Drawing["edges"][number]>();
  function link(from: number, to: Agent, className?: string) {
    const within = agents[from - 1]?.phase === to.phase;
    // An arrow back to an earlier phase would cross all that lies between.
    if (within ? !cards.has(from) : (agents[from - 1]?.phase ?? 0) > to.phase) return;
    // Many calls after many outcomes are drawn as arrows to their phase, not to each of them.
    const together = siblings.get(to.after) ?? [];
    const gathered = !within && together.length > 1 && together[0]?.joins;
    const [source, target] = [nodeOf(from), gathered ? `phase ${to.phase}` : nodeOf(to.agent)];
    if (className || !edges.has(source + target)) edges.set(source + target, arrow(source, target, className));
  }
  for (const agent of agents) {
    if (agent.after) link(agent.after, agent);
    if (!cards.has(agent.agent) && !agent.joins) continue;
    for (const joined of awaited(agent)) {
      // An arrow from further back would pass behind other phases, and seem to come from them.
      if (agent.phase - (agents[joined - 1]?.phase ?? 0) <= 1) link(joined, agent);
    }
  }
  for (const [index, number] of criticalPath.entries()) {
    const [before, agent] = [criticalPath[index - 1], agents[number - 1]];
    if (before && agent) link(before, agent, "critical");
  }

  return { nodes, edges: [...edges.values()], width: x - PHASE.gap, height: tallest, front };
}
