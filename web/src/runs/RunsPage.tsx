import "./runs.css";
import { Plus } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { type Api, useNow, useServer } from "../api/client";
import { useStream } from "../api/stream";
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

function foldRuns(held: Run[] | undefined, update: Api["RunsUpdate"]) {
  const runs = new Map([...((!update.reset && held) || []), ...update.runs].map((run) => [run.runId, run]));
  for (const id of update.removed) runs.delete(id);
  return [...runs.values()].sort((a, b) => b.startedAt - a.startedAt);
}

export function RunsPage() {
  useTitle("Runs");
  const { canStart } = useServer();
  const [limit, setLimit] = useState(500);
  const { state: runs, error, reconnecting } = useStream(`/api/streams/runs?limit=${limit}`, foldRuns);
  const [query, setQuery] = useParam("q");
  const [filter, setFilter] = useParam("status");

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
    return shown.length > 0 ? <RunList runs={shown} /> : <Empty title="No run matches" />;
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
        {runs && runs.length >= limit && (
          <button type="button" className="link small" onClick={() => setLimit(limit * 4)}>
            These are the newest {count(runs.length)}. Load older runs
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
