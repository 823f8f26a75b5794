import { useMutation } from "@tanstack/react-query";
import { RotateCw } from "lucide-react";
import { useState } from "react";
import { api, done, ofAgent } from "../api/client";
import { type Agent, isOver, type Run } from "../run/model";
import { ResumeDialog } from "../run/ResumeDialog";
import { Button } from "../ui/controls";
import { Dialog } from "../ui/Dialog";
import { Problem } from "../ui/feedback";

const COMMANDS = {
  restart: {
    label: "Restart",
    effect: "It begins again from its prompt. Its file edits stay, and what it has spent stays spent.",
  },
  cancel: { label: "Cancel", effect: "It fails and is not retried. The script gets null and goes on." },
};

export function AgentControls({ run, agent }: { run: Run; agent: Agent }) {
  const [dialog, setDialog] = useState<"restart" | "cancel" | "rerun">();
  const close = () => setDialog(undefined);
  const target = ofAgent(run.runId, agent.agent);
  const [text, setText] = useState("");
  const message = useMutation({
    mutationFn: () => done(api.POST("/api/runs/{id}/agents/{agent}/message", { ...target, body: { text } })),
    onSuccess: () => setText(""),
  });

  const isOpen = agent.endedAt == null && !isOver(run);
  if (isOpen && !run.live) {
    return <footer className="muted small">Continue the run to message, restart or cancel this agent.</footer>;
  }
  return (
    <footer className="stack">
      {isOpen ? (
        <form
          className="row wrap"
          onSubmit={(event) => {
            event.preventDefault();
            message.mutate();
          }}
        >
          <input
            className="input grow"
            aria-label="Message"
            placeholder="Tell this agent something"
            value={text}
            onChange={(event) => setText(event.target.value)}
          />
          <Button type="submit" disabled={!text.trim() || message.isPending}>
            Send
          </Button>
          <Button onClick={() => setDialog("restart")}>Restart</Button>
          <Button onClick={() => setDialog("cancel")}>Cancel</Button>
        </form>
      ) : (
        <div className="row">
          <Button icon={RotateCw} disabled={run.live} onClick={() => setDialog("rerun")}>
            Re-run from here
          </Button>
          <span className="muted small">
            {run.live ? "Pause or stop the run first." : "Shows what would be reused before it spends anything."}
          </span>
        </div>
      )}
      {message.isSuccess && !text && agent.endedAt == null && (
        <p className="muted small" role="status">
          Sent. The agent reads it on its next turn.
        </p>
      )}
      <Problem error={message.error} />
      {dialog === "rerun" && (
        <ResumeDialog
          runId={run.runId}
          dryRun={run.dryRun}
          title={`Re-run from ${agent.label}`}
          changes={{ rerun: [agent.agent] }}
          onClose={close}
        />
      )}
      {dialog && dialog !== "rerun" && (
        <Dialog
          title={`${COMMANDS[dialog].label} ${agent.label}?`}
          onClose={close}
          action={{
            label: `${COMMANDS[dialog].label} the agent`,
            danger: true,
            run: () => done(api.POST(`/api/runs/{id}/agents/{agent}/${dialog}`, target)),
          }}
        >
          <p>{COMMANDS[dialog].effect}</p>
        </Dialog>
      )}
    </footer>
  );
}
