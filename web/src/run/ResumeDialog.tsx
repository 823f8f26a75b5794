import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Play } from "lucide-react";
import { useState } from "react";
import { useLocation } from "wouter";
import { type Api, api, done, ofRun } from "../api/client";
import { LimitFields, type Limits } from "../author/Limits";
import { Toggle } from "../ui/controls";
import { Dialog } from "../ui/Dialog";
import { Notice, Pending, Problem } from "../ui/feedback";
import { count, plural } from "../ui/format";
import { useDebounced } from "../ui/hooks";
import { AGENT_LOOKS, type Look, Status } from "../ui/status";
import { Portion } from "../ui/text";

type Request = Api["ResumeRequest"];

const RULES = {
  cause: "Calls that are the same, and waited on nothing that runs again",
  anyway: "The same, even though files have changed",
  prefix: "Calls up to the first that changed or failed",
  none: "Nothing",
};

interface Props {
  runId: string;
  /** Whether the earlier run was one. */
  dryRun?: boolean;
  title?: string;
  changes?: Request;
  onResumed?: () => void;
  onClose: () => void;
}

/** Shows what a resume would reuse and what it would run, before anything is spent. */
export function ResumeDialog({ runId, dryRun, title = "Resume this run", changes, onResumed, onClose }: Props) {
  const [, navigate] = useLocation();
  const [reuse, setReuse] = useState<keyof typeof RULES>("cause");
  const [keepFailures, setKeepFailures] = useState(false);
  const [real, setReal] = useState(false);
  const [limits, setLimits] = useState<Limits>({});

  const resume = (body: Request) => done(api.POST("/api/runs/{id}/resume", { ...ofRun(runId), body }));
  const request: Request = { ...changes, reuse, keepFailures, ...(real && { dryRun: false }) };
  const planned = { ...request, ...useDebounced(limits, 400), plan: true };
  const preview = useQuery({
    queryKey: ["plan", runId, planned],
    queryFn: () => resume(planned),
    placeholderData: keepPreviousData,
    gcTime: 0,
  });
  const plan = preview.data?.plan;

  async function start() {
    const resumed = await resume({ ...request, ...limits });
    onResumed?.();
    navigate(`/runs/${resumed.runId}`);
  }

  return (
    <Dialog
      title={title}
      onClose={onClose}
      action={{
        label: plan?.continues ? "Continue" : "Resume",
        run: start,
        disabled: !plan || preview.isPlaceholderData,
      }}
    >
      {preview.isPending && <Pending />}
      <Problem error={preview.error} />
      {plan && <Preview plan={plan} />}
      {preview.data?.notes.map((note) => (
        <Notice key={note} tone="grey">
          {note}
        </Notice>
      ))}
      <label className="field">
        <span>Reuse</span>
        <select className="input" value={reuse} onChange={(event) => setReuse(event.target.value as typeof reuse)}>
          {Object.entries(RULES).map(([rule, meaning]) => (
            <option key={rule} value={rule}>
              {meaning}
            </option>
          ))}
        </select>
      </label>
      <Toggle checked={keepFailures} onChange={setKeepFailures}>
        Leave failed agents as they failed
      </Toggle>
      {dryRun && (
        <Toggle checked={real} onChange={setReal}>
          Run it for real, not as a dry run
        </Toggle>
      )}
      <details>
        <summary className="muted">Change the limits</summary>
        <div className="fields">
          <LimitFields limits={limits} onChange={setLimits} placeholder="as before" />
        </div>
      </details>
    </Dialog>
  );
}

function Preview({ plan }: { plan: Api["Plan"] }) {
  if (plan.continues) return <p>Nothing has changed, so the run goes on from where it is.</p>;
  return (
    <>
      <p className="muted">This starts a new run. Calls that wait on one that runs again will run again too.</p>
      <div className="plan">
        <Calls look={{ ...AGENT_LOOKS.reused, label: `${count(plan.hits.length)} reused` }} agents={plan.hits} />
        <Calls
          look={{ tone: "blue", icon: Play, label: `${count(plan.misses.length)} to run first` }}
          agents={plan.misses}
        />
      </div>
      {plan.changedPaths.length > 0 && (
        <Notice tone="amber">
          <p>
            {plural(plan.changedPaths.length, "file")} changed after this run. Choose below whether its answers still
            hold.
          </p>
          <Portion size={plan.changedPaths.length} first={5} unit="files">
            {(shown) => <pre>{plan.changedPaths.slice(0, shown).join("\n")}</pre>}
          </Portion>
        </Notice>
      )}
      {plan.error && <Notice tone="red">The script would fail: {plan.error.message}</Notice>}
    </>
  );
}

function Calls({ look, agents }: { look: Look; agents: Api["Agent"][] }) {
  return (
    <section className="card">
      <h3>
        <Status look={look} />
      </h3>
      <Portion size={agents.length} first={6} unit="agents">
        {(shown) =>
          agents.slice(0, shown).map(({ agent, label }) => (
            <p key={agent} className="clip">
              {label}
            </p>
          ))
        }
      </Portion>
    </section>
  );
}
