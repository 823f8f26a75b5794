import { type MouseEvent, useId, useState } from "react";
import { useLocation } from "wouter";
import { useAgentHref } from "../run/links";
import type { Agent } from "../run/model";
import { AGENT_LOOKS, agentLook, type Standing, standing } from "../ui/status";

/** Each standing has a shape of its own, within a cell of side 1. */
const SHAPES: Record<Standing, string> = {
  done: "M.1 .1h.8v.8h-.8z",
  reused: "M.5 .02 .98 .5 .5 .98 .02 .5z",
  running: "M.05 .5a.45 .45 0 1 0 .9 0a.45 .45 0 1 0-.9 0z",
  waiting: "M.1 .1h.8L.1 .9h.8z",
  error: "M0 .2.2 0 .5.3.8 0 1 .2.7.5 1 .8.8 1 .5.7.2 1 0 .8.3.5z",
  queued: "M.36 .36h.28v.28h-.28z",
  skipped: "M.1 .4h.8v.2h-.8z",
};

/** One cell an agent. Neighbours that stand alike are one rectangle filled with a pattern, so thousands stay cheap. */
export function Mosaic({ agents, columns }: { agents: Agent[]; columns: number }) {
  const id = useId();
  const [, navigate] = useLocation();
  const href = useAgentHref();
  const [pointed, setPointed] = useState<number>();

  const rows = Math.ceil(agents.length / columns);

  const areas: Partial<Record<Standing, string>> = {};
  const standings = agents.map(standing);
  for (let from = 0, to = 1; from < agents.length; to++) {
    const kind = standings[from] as Standing;
    if (standings[to] === kind && to % columns !== 0) continue;
    areas[kind] = `${areas[kind] ?? ""}M${from % columns} ${Math.floor(from / columns)}h${to - from}v1h${from - to}z`;
    from = to;
  }

  function cellAt({ currentTarget, clientX, clientY }: MouseEvent) {
    const { left, top, width, height } = currentTarget.getBoundingClientRect();
    return Math.floor(((clientY - top) / height) * rows) * columns + Math.floor(((clientX - left) / width) * columns);
  }
  const agent = agents[pointed ?? -1];

  // The keyboard reaches these agents through the link to the table.
  return (
    <svg
      className="mosaic"
      aria-hidden
      viewBox={`0 0 ${columns} ${rows}`}
      onMouseMove={(event) => setPointed(cellAt(event))}
      onMouseLeave={() => setPointed(undefined)}
      onClick={() => agent && navigate(href(agent.agent))}
    >
      <title>{agent && `${agent.label}: ${agentLook(agent).label}`}</title>
      {(Object.keys(areas) as Standing[]).map((kind) => (
        <g key={kind} data-tone={AGENT_LOOKS[kind].tone} data-standing={kind}>
          <pattern id={id + kind} width={1} height={1} patternUnits="userSpaceOnUse">
            <path d={SHAPES[kind]} fill="var(--tone)" />
          </pattern>
          <path d={areas[kind]} fill={`url(#${id}${kind})`} />
        </g>
      ))}
      {agent && pointed !== undefined && (
        <rect x={pointed % columns} y={Math.floor(pointed / columns)} width={1} height={1} />
      )}
    </svg>
  );
}
