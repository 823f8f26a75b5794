import { useQuery } from "@tanstack/react-query";
import { RotateCw } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { sourceQuery, useServer } from "../api/client";
import { ResumeDialog } from "../run/ResumeDialog";
import { Button } from "../ui/controls";
import { Empty, Pending } from "../ui/feedback";
import { useTitle } from "../ui/hooks";
import { type Text, useDraft } from "./draft";
import { Workbench } from "./Workbench";

export default function EditPage({ id }: { id: string }) {
  useTitle(`Edit ${id}`);
  const { canStart } = useServer();
  const { data, error } = useQuery(sourceQuery(id));
  if (!canStart) return <Empty title="Your token cannot resume runs" />;
  return data ? (
    <EditRun id={id} original={{ script: data.script, args: data.args ?? "" }} />
  ) : (
    <Pending error={error} />
  );
}

function EditRun({ id, original }: { id: string; original: Text }) {
  const draft = useDraft(`edit ${id}`, original);
  const [resuming, setResuming] = useState(false);
  const changes = {
    script: draft.script === original.script ? undefined : draft.script,
    argsText: draft.args === original.args ? undefined : draft.args.trim() || "null",
  };
  return (
    <>
      <Workbench
        draft={draft}
        heading={
          <h1 className="editing">
            Editing{" "}
            <Link className="link" href={`/runs/${id}`}>
              {id}
            </Link>
          </h1>
        }
        actions={
          <Button icon={RotateCw} look="primary" shortcut="$mod+Enter" onClick={() => setResuming(true)}>
            Preview the resume
          </Button>
        }
      />
      {resuming && (
        <ResumeDialog
          runId={id}
          title="Resume with your edits"
          changes={changes}
          onResumed={draft.discard}
          onClose={() => setResuming(false)}
        />
      )}
    </>
  );
}
