import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { type Api, api, body, ofRun, useServer } from "../api/client";

import { useDebounced } from "../ui/hooks";

export type Run = Api["RunView"];
export type Agent = Api["AgentInfo"] & Api["AgentState"];

export interface RunState {
  run: Run;
  /** Agent `n` is at index `n - 1`. */
  agents: Agent[];
  feed: Api["FeedItem"][];
  criticalPath: number[];
}

const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** Objects merge key by key, and anything else replaces. */
function patched<T>(old: T, patch: unknown): T {
  if (!isObject(old) || !isObject(patch)) return patch as T;
  const changed = Object.entries(patch).map(([key, value]) => [key, patched(old[key], value)]);
  return { ...old, ...Object.fromEntries(changed) };
}

export function foldRun(held: RunState | undefined, update: Api["RunUpdate"]): RunState | undefined {
  const base = update.run ?? held?.run;
  if (!base) return undefined;
  let { agents, feed, criticalPath }: Omit<RunState, "run"> =
    held && !update.reset ? held : { agents: [], feed: [], criticalPath: [] };

  if (update.added || update.states) agents = agents.slice();
  for (const info of update.added ?? []) agents[info.agent - 1] = { status: "queued", ...info };
  for (const state of update.states ?? []) {
    const old = agents[state.agent - 1];
    if (!old) continue;
    const { label, phase, model, line, issuedAt, after, joins } = old;
    agents[state.agent - 1] = { label, phase, model, line, issuedAt, after, joins, ...state };
  }
  if (update.feed) feed = feed.concat(update.feed);
  if (update.criticalPath)
    criticalPath = criticalPath.slice(0, update.criticalPath.keep).concat(update.criticalPath.add);

  return { run: patched(base, update.patch ?? {}), agents, feed, criticalPath };
}

export const phaseTitle = (run: Run, phase: number) =>
  run.phases[phase]?.title ?? (run.phases[1] ? "No phase" : run.name);

/** The run's phases in order, each with its agents. */
export function byPhase(run: Run, agents: Agent[]) {
  const groups = Map.groupBy(agents, (agent) => agent.phase);
  return Object.entries(run.phases).map(([key, phase]) => {
    const index = Number(key);
    return { ...phase, index, title: phaseTitle(run, index), agents: groups.get(index) ?? [] };
  });
}

export type Phase = ReturnType<typeof byPhase>[number];

export const isOver = (run: Api["RunSummary"]) => ["completed", "failed", "aborted"].includes(run.status);

/** How long the run has lasted. Agents' times count from its start too. */
export const elapsed = (run: Api["RunSummary"], now: number) => (run.live ? now : run.updatedAt) - run.startedAt;

export const waitingFor = (run: Run, agent: Pick<Agent, "status" | "waitingFor">) =>
  agent.waitingFor ?? (agent.status === "queued" ? run.queuedFor : undefined);

/** The result, failures and kept work, which are too large for the stream. `version` says when to ask again. */
export function useReport(run: Run, version: number, enabled = true) {
  return useQuery({
    enabled,
    queryKey: ["report", run.runId, run.status, useDebounced(version, 300)],
    queryFn: () => body(api.GET("/api/runs/{id}/report", ofRun(run.runId))),
    placeholderData: keepPreviousData,
    gcTime: 0,
  });
}

/** The report, if the run may have work kept aside. Only the report knows what has been discarded since. */
export function useKeptWork({ run, agents }: RunState) {
  const kept = agents.filter((agent) => agent.kept).length;
  const possible = useServer().team || kept > 0;
  const report = useReport(run, kept, possible);
  // A working agent's checkout is listed too, but has no reason until it has been examined.
  const examined = report.data?.worktrees.filter((work) => work.reason || !run.live);
  return { report, kept: possible ? examined : [] };
}
