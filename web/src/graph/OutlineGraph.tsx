import type { Node, NodeProps } from "@xyflow/react";
import { useMemo } from "react";
import type { Api } from "../api/client";
import type { Tone } from "../ui/feedback";
import { arrow, box, Canvas, type Drawing, Ports } from "./Canvas";

type Step = Api["OutlineNode"];
type Reveal = (place: { line: number }) => void;

const LEAF = { width: 232, height: 50 };
const GROUP = { head: 32, padding: 10 };
const GAP = { parallel: 10, sequence: 26 };
const TONES: Record<string, Tone> = { agent: "blue", checkpoint: "violet", workflow: "green" };

interface Block {
  width: number;
  height: number;
  /** Adds its nodes and arrows to the drawing, and gives its own node's id. */
  draw: (x: number, y: number) => string;
}

function layOut(outline: Step[], onReveal: Reveal): Drawing {
  const [nodes, edges]: [Drawing["nodes"], Drawing["edges"]] = [[], []];

  function arrange(steps: Step[], parallel: boolean) {
    const blocks = steps.map(block);
    const [along, across] = parallel ? (["width", "height"] as const) : (["height", "width"] as const);
    const gap = parallel ? GAP.parallel : GAP.sequence;
    const length = blocks.reduce((sum, it) => sum + it[along] + gap, -gap);
    const breadth = Math.max(...blocks.map((it) => it[across]));
    function draw(x: number, y: number) {
      let offset = 0;
      let previous: string | undefined;
      for (const [index, it] of blocks.entries()) {
        const id = parallel ? it.draw(x + offset, y) : it.draw(x + (breadth - it.width) / 2, y + offset);
        // Where a function is declared says nothing of when it runs.
        const ordered = !parallel && steps[index]?.kind !== "fn";
        if (previous && ordered) edges.push(arrow(previous, id));
        previous = ordered ? id : undefined;
        offset += it[along] + gap;
      }
    }
    return { width: parallel ? length : breadth, height: parallel ? breadth : length, draw };
  }

  function block(step: Step): Block {
    const inner = step.children.length > 0 ? arrange(step.children, step.flow === "parallel") : undefined;
    const { width, height } = inner
      ? { width: inner.width + 2 * GROUP.padding, height: inner.height + GROUP.head + GROUP.padding }
      : LEAF;
    function draw(x: number, y: number) {
      const id = String(nodes.length);
      nodes.push(box(id, "step", { step, onReveal }, [x, y, width, height]));
      inner?.draw(x + GROUP.padding, y + GROUP.head);
      return id;
    }
    return { width, height, draw };
  }

  const { width, height, draw } = arrange(outline, false);
  draw(0, 0);
  return { nodes, edges, width, height };
}

function StepNode({ data: { step, onReveal } }: NodeProps<Node<{ step: Step; onReveal: Reveal }>>) {
  const group = step.children.length > 0;
  return (
    <div
      className="step-node"
      data-group={group || undefined}
      data-dynamic={step.dynamic || undefined}
      data-tone={TONES[step.kind] ?? "grey"}
    >
      <Ports vertical />
      <button type="button" title={`Show line ${step.line}`} onClick={() => onReveal({ line: step.line })}>
        <span className="row">
          <code className="toned">{step.kind}</code>
          <strong className="grow clip">{step.name}</strong>
          <span className="count">line {step.line}</span>
        </span>
        {!group && (
          <span className="clip muted small">
            {step.detail ?? (step.dynamic && step.kind !== "phase" && "Decided at run time")}
          </span>
        )}
      </button>
    </div>
  );
}

const NODE_TYPES = { step: StepNode };

export function OutlineGraph({ outline, stale, onReveal }: { outline: Step[]; stale: boolean; onReveal: Reveal }) {
  const drawing = useMemo(() => layOut(outline, onReveal), [outline, onReveal]);
  return (
    <Canvas
      caption={stale ? "The last outline without an error" : "Dashed: decided at run time"}
      label="Outline of the script"
      drawing={drawing}
      nodeTypes={NODE_TYPES}
    />
  );
}
