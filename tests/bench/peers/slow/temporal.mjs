// The script is a Temporal workflow, and each step an activity. Each role loads only the package that it needs.
import { randomUUID } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";

const taskQueue = "bench";
const codePath = "workflow.bundle.js";

// A process of its own, which has ended before anything is counted.
export async function bundler() {
  const { bundleWorkflowCode } = await import("@temporalio/worker");
  const workflowsPath = fileURLToPath(new URL("workflow.mjs", import.meta.url));
  await writeFile(codePath, (await bundleWorkflowCode({ workflowsPath })).code);
}

async function work({ host, port }, settings) {
  const { NativeConnection, Worker } = await import("@temporalio/worker");
  const connection = await NativeConnection.connect({ address: `${host}:${port}` });
  const poller = await Worker.create({ connection, taskQueue, ...settings });
  poller.run();
}

export const orchestrator = (options) => work(options, { workflowBundle: { codePath } });

export const worker = ({ step, concurrency, ...options }) =>
  work(options, { activities: { step }, maxConcurrentActivityTaskExecutions: concurrency });

export async function driver({ host, port, onceUp }) {
  const { Client, Connection } = await import("@temporalio/client");
  const { workflow } = new Client({
    connection: await onceUp(() => Connection.connect({ address: `${host}:${port}` })),
  });
  return (plan) => workflow.execute("script", { taskQueue, workflowId: randomUUID(), args: [plan] });
}
