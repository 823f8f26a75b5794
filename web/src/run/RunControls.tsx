import { useMutation, useQuery } from "@tanstack/react-query";
import { Bookmark, Pause, Pencil, Play, RotateCw, Square, Trash2 } from "lucide-react";
import { useState } from "react";
import { Link, useLocation } from "wouter";
import { api, done, ofRun, sourceQuery, useServer } from "../api/client";
import { SaveDialog } from "../author/SaveDialog";
import { Button, Toggle } from "../ui/controls";
import { Dialog } from "../ui/Dialog";
import { Problem } from "../ui/feedback";
import { isOver, type Run } from "./model";
import { ResumeDialog } from "./ResumeDialog";

export function RunControls({ run }: { run: Run }) {
  const { canSave } = useServer();
  const [dialog, setDialog] = useState<"stop" | "delete" | "resume" | "save">();
  const close = () => setDialog(undefined);
  const target = ofRun(run.runId);
  const source = useQuery({ ...sourceQuery(run.runId), enabled: dialog === "save" });
  const steer = useMutation({
    mutationFn: (how: "pause" | "continue"): Promise<{ ok: boolean; notes?: string[] }> =>
      how === "pause"
        ? done(api.POST("/api/runs/{id}/pause", target))
        : done(api.POST("/api/runs/{id}/resume", { ...target, body: {} })),
  });
  const error = steer.error ?? (dialog === "save" ? source.error : null);

  return (
    <div className="row">
      {run.status === "running" && (
        <Button
          icon={Pause}
          shortcut="p"
          disabled={run.pausing || steer.isPending}
          onClick={() => steer.mutate("pause")}
        >
          Pause
        </Button>
      )}
      {!isOver(run) && run.status !== "running" && !(run.live && run.questionCount > 0) && (
        <Button
          icon={Play}
          look="primary"
          shortcut="p"
          disabled={steer.isPending}
          onClick={() => steer.mutate("continue")}
        >
          Continue
        </Button>
      )}
      {isOver(run) ? (
        <Button icon={RotateCw} shortcut="r" onClick={() => setDialog("resume")}>
          Resume
        </Button>
      ) : (
        <Button icon={Square} shortcut="x" onClick={() => setDialog("stop")}>
          Stop
        </Button>
      )}
      {!run.live && (
        <Link href={`/runs/${run.runId}/edit`} className="button" title="Edit the script or its arguments, then resume">
          <Pencil />
          Edit
        </Link>
      )}
      {canSave && (
        <Button icon={Bookmark} look="quiet" title="Save the script" shortcut="s" onClick={() => setDialog("save")} />
      )}
      <Button icon={Trash2} look="quiet" title="Delete the run" onClick={() => setDialog("delete")} />

      {dialog === "stop" && (
        <Dialog
          title="Stop this run?"
          onClose={close}
          action={{ label: "Stop", danger: true, run: () => done(api.POST("/api/runs/{id}/stop", target)) }}
        >
          <p>Its agents are cancelled at once. What has finished is kept, and a resume reuses it.</p>
        </Dialog>
      )}
      {dialog === "delete" && <DeleteDialog run={run} onClose={close} />}
      {dialog === "resume" && <ResumeDialog runId={run.runId} dryRun={run.dryRun} onClose={close} />}
      {dialog === "save" && source.data && <SaveDialog name={run.name} script={source.data.script} onClose={close} />}
      {!!steer.data?.notes?.length && (
        <Dialog title="The run goes on" onClose={steer.reset}>
          {steer.data.notes.map((note) => (
            <p key={note} className="plain">
              {note}
            </p>
          ))}
        </Dialog>
      )}
      {error && (
        <Dialog
          title="That did not work"
          onClose={() => {
            steer.reset();
            close();
          }}
        >
          <Problem error={error} />
        </Dialog>
      )}
    </div>
  );
}

function DeleteDialog({ run, onClose }: { run: Run; onClose: () => void }) {
  const [, navigate] = useLocation();
  const [discardWork, setDiscardWork] = useState(false);
  async function remove() {
    await done(api.DELETE("/api/runs/{id}", { params: { path: { id: run.runId }, query: { discardWork } } }));
    navigate("/");
  }
  return (
    <Dialog title="Delete this run?" onClose={onClose} action={{ label: "Delete", danger: true, run: remove }}>
      <p>
        {!isOver(run) && "It is stopped first. "}The journal, transcripts and result of <code>{run.runId}</code> are
        removed for good, so nothing of it can be reused.
      </p>
      <Toggle checked={discardWork} onChange={setDiscardWork}>
        Discard its kept branches too, if it has any
      </Toggle>
    </Dialog>
  );
}
