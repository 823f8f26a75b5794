import "./runs.css";
import { useQuery } from "@tanstack/react-query";
import { Plus } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { type Api, useNow, useServer } from "../api/client";
import { firstOf, useStream } from "../api/stream";
import { elapsed, isOver } from "../run/model";
import { Reconnecting } from "../shell/Reconnecting";
import { Choices, Search } from "../ui/controls";
import { Empty, Pending } from "../ui/feedback";
import { ago, count, date, duration, matcher } from "../ui/format";
import { useParam, useTitle } from "../ui/hooks";
import { DryRun, fraction, Progress, runLook, Status, spentDollars, spentTokens } from "../ui/status";
import { VirtualList } from "../ui/VirtualList";

type Run = Api["RunSummary"];

const FILTERS: { value: string; label: string; holds: (run: Run) => boolean }[] = [
  { value: "", label: "All", holds: () => true },
  { value: "running", label: "Running", holds: (run) => run.status === "running" },
  {
    value: "waiting",
    label: "Waiting",
    holds: (run) => !isOver(run) && (run.status !== "running" || run.questionCount > 0),
  },
  { value: "failures", label: "With failures", holds: (run) => run.status === "failed" || run.failureCount > 0 },
  { value: "succeeded", label: "Succeeded", holds: (run) => run.status === "completed" && run.failureCount === 0 },
];

const newestFirst = (a: Run, b: Run) => b.startedAt - a.startedAt;

function foldRuns(held: Run[] | undefined, update: Api["RunsUpdate"]) {
  const runs = new Map([...((!update.reset && held) || []), ...update.runs].map((run) => [run.runId, run]));
  for (const id of update.removed) runs.delete(id);
  return [...runs.values()].sort(newestFirst);
}

const LIVE_RUNS = 500;
const EVERY_RUN = 2 ** 32 - 1;

/** The newest runs, live. The others are read only once they are wanted, and then now and again. */
function useRuns(wantsAll: boolean) {
  const { state: newest, error, reconnecting } = useStream(`/api/streams/runs?limit=${LIVE_RUNS}`, foldRuns);
  const hasOlder = (newest?.length ?? 0) >= LIVE_RUNS;
  const all = useQuery({
    queryKey: ["every run"],
    queryFn: ({ signal }) => firstOf<Api["RunsUpdate"]>(`/api/streams/runs?limit=${EVERY_RUN}`, signal),
    enabled: hasOlder && wantsAll,
    refetchInterval: 30_000,
    gcTime: 0,
  });
  const live = new Set(newest?.map((run) => run.runId));
  // A run as new as these that the stream does not have has been deleted since.
  const edge = newest?.[LIVE_RUNS - 1]?.startedAt ?? 0;
  const older = (wantsAll && all.data?.runs.filter((run) => run.startedAt <= edge && !live.has(run.runId))) || [];
  return {
    runs: newest?.concat(older).sort(newestFirst),
    error: error ?? all.error,
    reconnecting,
    partial: hasOlder && !(wantsAll && all.data),
  };
}

export function RunsPage() {
  useTitle("Runs");
  const { canStart } = useServer();
  const [showsAll, setShowsAll] = useState(false);
  const [query, setQuery] = useParam("q");
  const [filter, setFilter] = useParam("status");
  const wantsAll = showsAll || Boolean(query || filter);
  const { runs, error, reconnecting, partial } = useRuns(wantsAll);

  const matches = matcher(query);
  const found = (runs ?? []).filter((run) =>
    matches(run.runId, run.name, run.description, run.startedBy, runLook(run).label),
  );
  const shown = found.filter(FILTERS.find(({ value }) => value === filter)?.holds ?? Boolean);

  function content() {
    if (!runs || error) return <Pending error={error} />;
    if (runs.length === 0) {
      return (
        <Empty title="No runs yet">
          <p>
            Start one here or with <code>convoke run</code>. A dry run needs no API key.
          </p>
        </Empty>
      );
    }
    if (shown.length > 0) return <RunList runs={shown} />;
    return partial ? <Pending /> : <Empty title="No run matches" />;
  }

  return (
    <>
      {reconnecting && <Reconnecting />}
      <div className="page-head row">
        <h1 className="grow">Runs</h1>
        {canStart && (
          <Link href="/new" className="button primary">
            <Plus />
            New run
          </Link>
        )}
      </div>
      <div className="toolbar">
        <Search label="Search runs" value={query} onChange={setQuery} />
        <Choices
          label="Status"
          options={FILTERS.map((it) => ({ ...it, count: found.filter(it.holds).length }))}
          value={filter}
          onChange={setFilter}
        />
        {partial && (
          <button type="button" className="link small" disabled={wantsAll} onClick={() => setShowsAll(true)}>
            {wantsAll ? "Reading older runs…" : `These are the newest ${LIVE_RUNS}. Show older runs`}
          </button>
        )}
      </div>
      <div className="fill sheet list runs">{content()}</div>
    </>
  );
}

function RunList({ runs }: { runs: Run[] }) {
  const now = useNow();
  return (
    <>
      <div className="list-row head" aria-hidden>
        <span>Workflow</span>
        <span>Status</span>
        <span>Agents done</span>
        <span className="number optional">Tokens</span>
        <span className="number">Cost</span>
        <span className="number optional">Time</span>
        <span className="number optional">Started</span>
      </div>
      <VirtualList label="Runs" items={runs} height={56}>
        {(run) => (
          <Link key={run.runId} href={`/runs/${run.runId}`} className="list-row">
            <div>
              <div className="row">
                <strong className="clip">{run.name}</strong>
                {run.dryRun && <DryRun />}
                <span className="grow clip muted mono">{run.runId}</span>
              </div>
              <div className="clip muted small">{run.description}</div>
            </div>
            <div>
              <Status look={runLook(run)} />
              <div className="clip muted small">
                {run.error?.message ?? run.pauseDetail ?? (!isOver(run) && run.currentPhase)}
              </div>
            </div>
            <div>
              <div className="row small tally">
                {fraction(run.counts)}
                {run.failureCount > 0 && (
                  <span className="toned" data-tone="red">
                    {count(run.failureCount)} failed
                  </span>
                )}
              </div>
              <Progress counts={run.counts} />
            </div>
            <span className="number optional">{spentTokens(run.usage)}</span>
            <span className="number">{spentDollars(run.usage)}</span>
            <span className="number optional">{duration(elapsed(run, now))}</span>
            <div className="number optional muted" title={date(run.startedAt)}>
              {ago(run.startedAt, now)}
              <div className="clip small">{run.startedBy}</div>
            </div>
          </Link>
        )}
      </VirtualList>
    </>
  );
}
