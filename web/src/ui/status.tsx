import {
  Check,
  CircleCheck,
  CircleDashed,
  CirclePause,
  CircleSlash,
  CircleStop,
  CircleX,
  History,
  Hourglass,
  LoaderCircle,
  type LucideIcon,
  MessageCircleQuestion,
  TriangleAlert,
  Unplug,
  X,
} from "lucide-react";
import type { Api } from "../api/client";
import { Meter, type Tone } from "./feedback";
import { count, dollars, plural, tokens } from "./format";

export interface Look {
  label: string;
  tone: Tone;
  icon: LucideIcon;
}

export const AGENT_LOOKS = {
  running: { label: "Working", tone: "blue", icon: LoaderCircle },
  waiting: { label: "Waiting", tone: "amber", icon: Hourglass },
  queued: { label: "Queued", tone: "grey", icon: CircleDashed },
  error: { label: "Failed", tone: "red", icon: X },
  done: { label: "Done", tone: "green", icon: Check },
  reused: { label: "Reused", tone: "violet", icon: History },
  skipped: { label: "Skipped", tone: "grey", icon: CircleSlash },
} satisfies Record<string, Look>;

export type Standing = keyof typeof AGENT_LOOKS;
type Stateful = Pick<Api["AgentState"], "status" | "waitingFor" | "reusedFrom">;

export function standing({ status, waitingFor, reusedFrom }: Stateful): Standing {
  if (status === "done" && reusedFrom) return "reused";
  return status === "running" && waitingFor ? "waiting" : (status as Standing);
}

export const agentLook = (agent: Stateful): Look => AGENT_LOOKS[standing(agent)];

export function runLook(run: Api["RunSummary"]): Look {
  if (run.status === "failed") return { label: "Failed", tone: "red", icon: CircleX };
  if (run.status === "aborted") return { label: "Stopped", tone: "grey", icon: CircleStop };
  if (run.status === "completed") {
    return run.failureCount > 0
      ? { label: `Completed with ${plural(run.failureCount, "failure")}`, tone: "amber", icon: TriangleAlert }
      : { label: "Completed", tone: "green", icon: CircleCheck };
  }
  if (run.status === "interrupted") return { label: "Interrupted", tone: "red", icon: Unplug };
  if (run.questionCount > 0) return { label: "Needs an answer", tone: "violet", icon: MessageCircleQuestion };
  if (run.status === "paused") {
    return { label: run.pauseReason === "usage_limit" ? "Out of quota" : "Paused", tone: "amber", icon: CirclePause };
  }
  return { label: run.pausing ? "Pausing" : "Running", tone: "blue", icon: LoaderCircle };
}

export function Status({ look, as = "text" }: { look: Look; as?: "text" | "pill" | "icon" }) {
  return (
    <span className={as === "pill" ? "pill" : "status"} data-tone={look.tone}>
      <look.icon className={look.icon === LoaderCircle ? "spin" : undefined} />
      <span className={as === "icon" ? "unseen" : undefined}>{look.label}</span>
    </span>
  );
}

export function Progress({ counts }: { counts: Api["Counts"] }) {
  const { total, done, reused, error, running, skipped } = counts;
  return (
    <Meter total={total} parts={{ violet: reused, green: done - reused, red: error, grey: skipped, blue: running }} />
  );
}

export const fraction = ({ done, total }: Api["Counts"]) => `${count(done)} / ${count(total)}`;

/** A provider that left some usage unreported makes the figure a lower bound. */
export const spentTokens = (usage: Api["Usage"]) => `${usage.unreported ? "≥ " : ""}${tokens(usage.total)}`;

export const spentDollars = (usage: Api["Usage"]) =>
  `${usage.unreported && usage.cost != null ? "≥ " : ""}${dollars(usage.cost)}`;

export function DryRun() {
  return (
    <span className="pill" data-tone="grey" title="No model was asked and no tool ran">
      Dry run
    </span>
  );
}
