import { CirclePause, TriangleAlert, Unplug } from "lucide-react";
import { Link } from "wouter";
import { useNow } from "../api/client";
import { CopyButton } from "../ui/controls";
import { Fact, Notice } from "../ui/feedback";
import { ago, count, date, dollars, duration, plural, tokens } from "../ui/format";
import { DryRun, fraction, Progress, runLook, Status, spentDollars, spentTokens, standing } from "../ui/status";
import { Excerpt, Verbatim } from "../ui/text";
import { Checkpoint } from "./Checkpoint";
import { Place } from "./links";
import { elapsed, isOver, type Run, type RunState } from "./model";
import { RunControls } from "./RunControls";

export function RunHeader({ run, agents }: RunState) {
  const { counts, budgets } = run;
  const now = useNow();
  const [question] = isOver(run) ? [] : run.questions;
  const waiting = agents.filter((agent) => standing(agent) === "waiting").length;
  const rest = {
    working: counts.running - waiting,
    waiting,
    queued: counts.queued,
    failed: counts.error,
    reused: counts.reused,
    skipped: counts.skipped,
  };
  return (
    <header className="page-head run-head stack">
      <div>
        <div className="row wrap">
          <h1 className="clip">{run.name}</h1>
          <span className="row" role="status">
            <Status look={runLook(run)} as="pill" />
          </span>
          {run.dryRun && <DryRun />}
          <span className="grow" />
          {run.canControl && <RunControls run={run} />}
        </div>
        <div className="row muted">
          <p className="clip" title={run.description}>
            {run.description}
          </p>
          <span className="run-id mono">{run.runId}</span>
          <CopyButton what="the run's id" text={() => run.runId} />
        </div>
      </div>
      <dl className="facts">
        <div className="run-progress">
          <dt>Agents done</dt>
          <dd>
            {fraction(counts)}{" "}
            <small>
              {Object.entries(rest)
                .map(([name, amount]) => (amount > 0 ? ` · ${count(amount)} ${name}` : ""))
                .join("")}
            </small>
            <Progress counts={counts} />
          </dd>
        </div>
        <Fact name="Time">{duration(elapsed(run, now))}</Fact>
        <Fact name="Tokens">
          {spentTokens(run.usage)} {budgets.tokens && <small>of {tokens(budgets.tokens.limit)}</small>}
        </Fact>
        <Fact name="Cost">
          {spentDollars(run.usage)} {budgets.cost && <small>of {dollars(budgets.cost.limit)}</small>}
        </Fact>
        <Fact name="Started">
          <span title={date(run.startedAt)}>{ago(run.startedAt, now)}</span>{" "}
          {run.startedBy && <small>by {run.startedBy}</small>}
        </Fact>
        {run.stoppedBy && <Fact name="Stopped by">{run.stoppedBy}</Fact>}
        {run.resumedFrom && (
          <Fact name="Resumed from">
            <Link className="link mono" href={`/runs/${run.resumedFrom}`}>
              {run.resumedFrom}
            </Link>
          </Fact>
        )}
      </dl>
      <Trouble run={run} />
      {question && <Checkpoint key={question.call} run={run} question={question} />}
    </header>
  );
}

/** What went wrong with a run, or holds it up. */
function Trouble({ run }: { run: Run }) {
  const failures = run.failureCount > 0 && (
    <Link className="link" href={`/runs/${run.runId}/result`}>
      See {plural(run.failureCount, "failure")}
    </Link>
  );
  if (run.status === "failed" && run.error) {
    return (
      <Notice tone="red">
        <div className="row wrap">
          <strong className="mono">{run.error.code}</strong>
          <Place run={run} location={run.error.location} />
          {failures}
        </div>
        <Excerpt label="Error">
          <Verbatim text={run.error.message} />
        </Excerpt>
      </Notice>
    );
  }
  if (run.status === "interrupted") {
    return (
      <Notice tone="red" icon={Unplug}>
        The process that ran it has gone. Finished work is kept, and continuing repeats only what was in flight.
      </Notice>
    );
  }
  if (run.pauseReason === "usage_limit") {
    return (
      <Notice tone="amber" icon={CirclePause}>
        <p>
          <strong>The provider's quota is used up{run.resetsAt && ` until ${date(run.resetsAt)}`}.</strong> Finished
          work is kept. A run that was started on a server tries again by itself{" "}
          {run.resetsAt ? "then" : "after 10 minutes"}.
        </p>
        <Excerpt label="The provider's answer">
          <Verbatim text={run.pauseDetail ?? ""} />
        </Excerpt>
      </Notice>
    );
  }
  return (
    run.status === "completed" &&
    failures && (
      <Notice tone="amber" icon={TriangleAlert}>
        <p>The script returned a result, but not all of its work succeeded. {failures}</p>
      </Notice>
    )
  );
}
