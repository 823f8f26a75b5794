import { useQuery } from "@tanstack/react-query";
import { GitBranch } from "lucide-react";
import { useState } from "react";
import { type Api, api, body, done, ofAgent, ofRun, useServer } from "../api/client";
import { Button, CopyButton } from "../ui/controls";
import { Dialog } from "../ui/Dialog";
import { Empty, Pending } from "../ui/feedback";
import { agentLook, Status } from "../ui/status";
import { Diff, Portion } from "../ui/text";
import { AgentName } from "./links";
import { type Run, type RunState, useKeptWork } from "./model";

export function Changes(state: RunState) {
  const { run } = state;
  const { team } = useServer();
  const { report, kept } = useKeptWork(state);
  if (!kept) return <Pending error={report.error} />;
  if (kept.length === 0) {
    return (
      <Empty title="No kept branches">
        <p>When an agent works in a checkout of its own, its changes are kept as a branch and shown here.</p>
      </Empty>
    );
  }
  const command = `convoke apply ${run.runId}${team ? ` --server ${location.origin}` : ""}`;
  return (
    <div className="scroll padded stack">
      <p className="row muted">
        To merge these into your working tree: <code>{command}</code>
        <CopyButton what="the command" text={() => command} />
      </p>
      <Portion size={kept.length} first={50} unit="branches">
        {(shown) =>
          kept
            .slice(0, shown)
            .map((work) => (
              <Branch key={work.agent} run={run} work={work} open={kept.length <= 3} onDiscarded={report.refetch} />
            ))
        }
      </Portion>
    </div>
  );
}

function Branch({
  run,
  work,
  onDiscarded,
  ...initial
}: {
  run: Run;
  work: Api["KeptWork"];
  open: boolean;
  onDiscarded: () => void;
}) {
  const [open, setOpen] = useState(initial.open);
  const [discarding, setDiscarding] = useState(false);
  const discard = () =>
    done(api.POST("/api/runs/{id}/discard", { ...ofRun(run.runId), body: { agents: [work.agent] } })).then(onDiscarded);
  return (
    <section className="card">
      <div className="row wrap branch">
        <Status look={agentLook(work)} as="icon" />
        <AgentName {...work} />
        <GitBranch className="muted" />
        <code className="grow clip" title={work.path ?? undefined}>
          {work.branch ?? work.path}
        </code>
        <span className="muted small">{work.reason}</span>
        <Button aria-expanded={open} onClick={() => setOpen(!open)}>
          {open ? "Hide" : "Show"} the diff
        </Button>
        {run.canControl && !run.live && <Button onClick={() => setDiscarding(true)}>Discard</Button>}
      </div>
      {open && <Files runId={run.runId} agent={work.agent} />}
      {discarding && (
        <Dialog
          title={`Discard the work of ${work.label}?`}
          onClose={() => setDiscarding(false)}
          action={{ label: "Discard", danger: true, run: discard }}
        >
          <p>Its branch and its checkout are removed for good.</p>
        </Dialog>
      )}
    </section>
  );
}

function Files({ runId, agent }: { runId: string; agent: number }) {
  const { data, error } = useQuery({
    queryKey: ["diff", runId, agent],
    queryFn: () => body(api.GET("/api/runs/{id}/agents/{agent}/diff", ofAgent(runId, agent))),
  });
  if (!data) return <Pending error={error} />;
  if (data.files.length === 0) return <p className="padded muted">The branch changes no file.</p>;
  return (
    <Portion size={data.files.length} first={20} unit="files">
      {(shown) =>
        data.files.slice(0, shown).map((file) => (
          <details key={file.path} className="file" open>
            <summary>
              <code>{file.path}</code>
              <span className="muted small">{file.status}</span>
              <span className="toned mono" data-tone="green">
                +{file.added}
              </span>
              <span className="toned mono" data-tone="red">
                −{file.removed}
              </span>
            </summary>
            {file.binary || file.omitted ? (
              <p className="padded muted">{file.binary ? "A binary file." : "Too large to show here."}</p>
            ) : (
              <Diff patch={file.patch} />
            )}
          </details>
        ))
      }
    </Portion>
  );
}
