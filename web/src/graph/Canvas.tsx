import "@xyflow/react/dist/base.css";
import "./graph.css";
import {
  Background,
  type Edge,
  Handle,
  MarkerType,
  type Node,
  type NodeTypes,
  Position,
  ReactFlow,
  ReactFlowProvider,
  useReactFlow,
} from "@xyflow/react";
import { Maximize, Minus, Plus } from "lucide-react";
import { type FocusEvent, useLayoutEffect, useRef, useState } from "react";
import { Button } from "../ui/controls";

const MARGIN = 24;
/** A graph that would have to shrink further is panned instead. */
const LEGIBLE_ZOOM = 0.8;
/** It may shrink a little more to show its whole width. */
const SQUEEZED_ZOOM = 0.66;
const LEAST_ZOOM = 0.15;

export interface Drawing {
  nodes: Node[];
  edges: Edge[];
  width: number;
  height: number;
  /** How far from the left must stay in view, if not all of it can. */
  front?: number;
}

/** A node whose size is known, so that it need not be measured again at each change. */
export function box(
  id: string,
  type: string,
  data: Node["data"],
  [x, y, width, height]: [number, number, number, number],
): Node {
  return { id, type, data, position: { x, y }, width, height, measured: { width, height } };
}

export function arrow(source: string, target: string, className?: string): Edge {
  const markerEnd = {
    type: MarkerType.Arrow,
    color: "var(--muted)",
    width: 16,
    height: 16,
    markerUnits: "userSpaceOnUse",
  };
  return {
    id: `${source}>${target}`,
    source,
    target,
    className,
    markerEnd,
    zIndex: 1,
    domAttributes: { "aria-hidden": true },
  };
}

export function Ports({ vertical }: { vertical?: boolean }) {
  return (
    <>
      <Handle type="target" position={vertical ? Position.Top : Position.Left} isConnectable={false} />
      <Handle type="source" position={vertical ? Position.Bottom : Position.Right} isConnectable={false} />
    </>
  );
}

interface Props {
  label: string;
  caption: string | false;
  drawing: Drawing;
  nodeTypes: NodeTypes;
}

export function Canvas(props: Props) {
  return (
    <ReactFlowProvider>
      <Viewport {...props} />
    </ReactFlowProvider>
  );
}

/** Keeps the drawing in view as it and the pane change, until the user moves it. */
function Viewport({ label, caption, drawing: { nodes, edges, width, height, front = 0 }, nodeTypes }: Props) {
  const flow = useReactFlow();
  const frame = useRef<HTMLElement>(null);
  const [ready, setReady] = useState(false);
  const [framing, setFraming] = useState<"legible" | "whole" | "free">("legible");

  useLayoutEffect(() => {
    const pane = frame.current;
    if (!pane || !ready || framing === "free") return;
    const observer = new ResizeObserver(() => {
      const across = (pane.clientWidth - 2 * MARGIN) / width;
      const fit = Math.min(across, (pane.clientHeight - 2 * MARGIN) / height);
      const legible = across < SQUEEZED_ZOOM ? LEGIBLE_ZOOM : Math.min(across, LEGIBLE_ZOOM);
      const zoom = Math.min(1, Math.max(framing === "whole" ? LEAST_ZOOM : legible, fit));
      const centred = (room: number, size: number) => Math.round(Math.max(MARGIN, (room - size * zoom) / 2));
      flow.setViewport({
        zoom,
        x: Math.min(centred(pane.clientWidth, width), pane.clientWidth - MARGIN - front * zoom),
        y: Math.min(2 * MARGIN, centred(pane.clientHeight, height)),
      });
    });
    observer.observe(pane);
    return () => observer.disconnect();
  }, [flow, ready, framing, width, height, front]);

  function bringIntoView({ target, currentTarget }: FocusEvent<HTMLElement>) {
    if (!target.matches(".react-flow__node :focus-visible")) return;
    const [it, pane] = [target.getBoundingClientRect(), currentTarget.getBoundingClientRect()];
    if (it.left >= pane.left && it.right <= pane.right && it.top >= pane.top && it.bottom <= pane.bottom) return;
    const { x, y } = flow.screenToFlowPosition({ x: it.left + it.width / 2, y: it.top + it.height / 2 });
    flow.setCenter(x, y, { zoom: flow.getZoom() });
  }

  function zoom(how: "zoomIn" | "zoomOut") {
    setFraming("free");
    flow[how]();
  }

  return (
    <section ref={frame} className="fill canvas" aria-label={label} data-ready={ready} onFocus={bringIntoView}>
      <ReactFlow
        nodes={nodes}
        edges={edges}
        nodeTypes={nodeTypes}
        onInit={() => setReady(true)}
        onMove={(event) => event && setFraming("free")}
        minZoom={LEAST_ZOOM}
        panOnScroll
        zIndexMode="manual"
        nodesDraggable={false}
        nodesConnectable={false}
        nodesFocusable={false}
        edgesFocusable={false}
        elementsSelectable={false}
        panActivationKeyCode={null}
        deleteKeyCode={null}
        onlyRenderVisibleElements={nodes.length > 150}
        proOptions={{ hideAttribution: true }}
      >
        <Background gap={20} color="var(--line-strong)" />
      </ReactFlow>
      {caption && <p className="caption small muted">{caption}</p>}
      <div className="zoom row card">
        <Button look="quiet" icon={Minus} title="Zoom out" onClick={() => zoom("zoomOut")} />
        <Button look="quiet" icon={Plus} title="Zoom in" onClick={() => zoom("zoomIn")} />
        <Button look="quiet" icon={Maximize} title="Show all of it" onClick={() => setFraming("whole")} />
      </div>
    </section>
  );
}
