// `workflow` and `workflow_control`, with each background run as a DSH job.

import manifest from "../manifest.json" with { type: "json" };
import type { Manifest, Reply } from "../protocol.ts";
import type { Conversation } from "./conversation.ts";
import type { Context, JobOutcome } from "./host.ts";

/** The reasons with which DSH cancels a job when it closes, rather than when it is asked to. */
const CLOSING = ["owner disposed", "jobs service disposed"];

interface Run {
  runId: string;
  name: string;
  status: string;
  failures?: unknown[];
}

/** In the agent's own scope, where they hide the `workflow` tool of its profile or preset. Gives the way to undo it. */
export function registerTools(ctx: Context, conversation: Conversation): () => void {
  const withdrawals = (manifest as Manifest).tools.jobs.map(({ name, description, parameters }) =>
    conversation.agent.ctx.get("tools")?.register({
      name,
      description,
      parameters,
      output: { schema: { type: "object" }, render: (_, { text }) => [{ type: "text", text }] },
      execute: (args, { signal }) => execute(ctx, conversation, name, args, signal),
    }),
  );
  return () => {
    for (const withdraw of withdrawals) withdraw?.();
  };
}

async function execute(
  ctx: Context,
  conversation: Conversation,
  name: string,
  args: Record<string, unknown>,
  signal: AbortSignal,
): Promise<object> {
  const { agent, bridge, handle } = conversation;
  const startsAgents = name === "workflow" || ["resume", "answer"].includes(String(args.action).trim().toLowerCase());
  if (startsAgents && ctx.get("sandboxPolicy")?.resolve({ session: agent.session }).mode === "read-only") {
    throw new Error(
      "This session is read-only, and a workflow's agents can edit files. Ask the user to allow writing.",
    );
  }
  await conversation.caughtUp();
  const params = { conversation: handle, name, arguments: args };
  const { text, details, isError } = await bridge.call("tool", params, { signal });
  if (isError) throw new Error(text);

  const run = (details.run ?? details) as Run;
  const jobId =
    startsAgents && (details.background || run.status === "running") ? follow(ctx, conversation, run) : null;
  if (!jobId) return { ...details, text };
  const note = `It is the job ${jobId}. You are told when it ends: job_output reads its result, and job_kill stops it.`;
  return { ...details, jobId, text: `${text}\n${note}` };
}

/** Null if this agent cannot have another job. The run goes on, and `workflow_control` follows it. */
function follow(ctx: Context, { agent, bridge, handle }: Conversation, { runId, name }: Run): string | null {
  const left = new AbortController();
  const stop = { conversation: handle, name: "workflow_control", arguments: { action: "stop", runId } };
  const run = () => ({
    cancel(reason = "") {
      // Closing DSH throws no work away: the bridge pauses its runs, and a server's go on.
      if (CLOSING.includes(reason)) left.abort();
      else bridge.call("tool", stop).catch((error) => left.abort(error));
    },
    done: bridge
      .call("settle", { conversation: handle, runId }, { signal: left.signal })
      .then(outcome, (error): JobOutcome => ({ status: "failed", output: `Lost sight of ${runId}: ${error.message}` })),
  });
  try {
    return ctx.get("jobs")?.start({ kind: "workflow", label: name, owner: agent, run }) ?? null;
  } catch (error) {
    ctx.logger.warn(`${runId} is not a job: ${error}`);
    return null;
  }
}

function outcome({ text, details }: Reply): JobOutcome {
  const { status, failures = [] } = details as unknown as Run;
  if (status === "aborted") return { status: "killed", output: text };
  if (status !== "completed") return { status: "failed", detail: `the run is ${status}`, output: text };
  if (failures.length > 0) return { status: "failed", detail: "completed, but some calls failed", output: text };
  return { status: "completed", output: text };
}
