import { useMutation, useQuery } from "@tanstack/react-query";
import { Check, FlaskConical, Play } from "lucide-react";
import { type ReactNode, useRef, useState } from "react";
import { useLocation } from "wouter";
import { type Api, api, body, sourceQuery, useServer } from "../api/client";
import { Button, Field } from "../ui/controls";
import { Empty, Pending } from "../ui/feedback";
import { useParam, useTitle } from "../ui/hooks";
import { Status } from "../ui/status";
import { type Text, useDraft } from "./draft";
import { LimitFields, type Limits } from "./Limits";
import starter from "./starter.txt?raw";
import { Workbench } from "./Workbench";

const GROUPS = { project: "Project", user: "Personal", builtin: "Built in" };
/** Long enough to watch a dry run happen. */
const DRY_RUN_DELAY_MS = 400;

const idOf = ({ location, name }: { location: string; name: string }) => `${location}:${name}`;

export default function NewPage() {
  useTitle("Write");
  const { canStart } = useServer();
  const [, navigate] = useLocation();
  const [chosen] = useParam("workflow");
  const [runId] = useParam("run");
  const catalog = useQuery({
    queryKey: ["workflows"],
    queryFn: () => body(api.GET("/api/workflows")),
    refetchOnWindowFocus: false,
  });
  const source = useQuery({ ...sourceQuery(runId), enabled: runId !== "" });
  const workflows = catalog.data?.workflows ?? [];
  if (!canStart) return <Empty title="Your token cannot start runs" />;

  const heading = (
    <>
      <h1 className="unseen">Write a workflow</h1>
      <select
        className="input"
        aria-label="Workflow"
        value={chosen || runId}
        onChange={({ target }) => navigate(target.value ? `/new?workflow=${encodeURIComponent(target.value)}` : "/new")}
      >
        <option value="">New workflow</option>
        {runId && <option value={runId}>From {runId}</option>}
        {[...Map.groupBy(workflows, (it) => it.location)].map(([location, group]) => (
          <optgroup key={location} label={GROUPS[location]}>
            {group.map((it) => (
              <option key={it.path + it.name} value={idOf(it)}>
                {it.name}
              </option>
            ))}
          </optgroup>
        ))}
      </select>
    </>
  );

  const script = runId ? source.data?.script : chosen ? workflows.find((it) => idOf(it) === chosen)?.script : starter;
  if (script === undefined) {
    return chosen && catalog.data ? (
      <Empty title="There is no such workflow" />
    ) : (
      <Pending error={runId ? source.error : catalog.error} />
    );
  }
  const name = runId || chosen || "new";
  return <NewRun key={name} name={name} original={{ script, args: source.data?.args ?? "" }} heading={heading} />;
}

/** Gives a request the same key each time, so that trying again after a lost answer cannot start a second run. */
function useRequestKeys() {
  const last = useRef({ request: "", key: "" });
  return (request: string) => {
    if (last.current.request !== request)
      last.current = { request, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
    return last.current.key;
  };
}

function NewRun({ name, original, heading }: { name: string; original: Text; heading: ReactNode }) {
  const { team } = useServer();
  const [, navigate] = useLocation();
  const draft = useDraft(name, original);
  const [model, setModel] = useState("");
  const [limits, setLimits] = useState<Limits>({});
  const [workspace, setWorkspace] = useState<Api["StartRequest"]["workspace"]>(team ? "none" : undefined);
  const [saved, setSaved] = useState<{ name: string; script: string }>();
  const models = useQuery({ queryKey: ["models"], queryFn: () => body(api.GET("/api/models")) }).data;
  const keyFor = useRequestKeys();
  const start = useMutation({
    mutationFn(dryRun: boolean) {
      const request = {
        script: draft.script,
        argsText: draft.args.trim() || undefined,
        model: model.trim() || undefined,
        workspace,
        ...limits,
        ...(dryRun && { dryRun, dryRunDelayMs: DRY_RUN_DELAY_MS }),
      };
      return body(api.POST("/api/runs", { body: { ...request, idempotencyKey: keyFor(JSON.stringify(request)) } }));
    },
    onSuccess: ({ runId }) => navigate(`/runs/${runId}`),
  });

  return (
    <Workbench
      draft={draft}
      error={start.error}
      onSaved={(name) => setSaved({ name, script: draft.script })}
      heading={
        <>
          {heading}
          {saved?.script === draft.script && (
            <Status look={{ label: `Saved as ${saved.name}`, tone: "green", icon: Check }} />
          )}
        </>
      }
      actions={
        <>
          <Button
            icon={FlaskConical}
            title="Run the script without a model or tools"
            disabled={start.isPending}
            onClick={() => start.mutate(true)}
          >
            Dry run
          </Button>
          <Button
            icon={Play}
            look="primary"
            shortcut="$mod+Enter"
            disabled={start.isPending}
            onClick={() => start.mutate(false)}
          >
            Run
          </Button>
        </>
      }
      options={
        <div className="fields">
          <Field
            label="Model"
            list="models"
            placeholder={models?.model ?? "default"}
            value={model}
            onChange={(event) => setModel(event.target.value)}
          />
          <datalist id="models">
            {models?.models.map((id) => (
              <option key={id} value={id} />
            ))}
          </datalist>
          <LimitFields limits={limits} onChange={setLimits} placeholder="default" />
          {team && (
            <label className="field">
              <span>Workspace</span>
              <select
                className="input"
                value={workspace ?? ""}
                onChange={(event) => setWorkspace(event.target.value as typeof workspace)}
              >
                <option value="none">An empty folder</option>
                <option value="shared">The server's folder</option>
              </select>
            </label>
          )}
        </div>
      }
    />
  );
}
