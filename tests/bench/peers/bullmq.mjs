// BullMQ has no durable script, so the driver issues the jobs itself, and the worker holds them to the limit.
import { Queue, QueueEvents, Worker } from "bullmq";
import { countRight, inWindow, payload } from "./steps.mjs";

const QUEUE = "steps";
const BULK = 1000;

export async function worker({ host, port, concurrency, step }) {
  await new Worker(QUEUE, ({ data }) => step(data), { connection: { host, port }, concurrency }).waitUntilReady();
}

export async function driver({ host, port }) {
  const connection = { host, port };
  // By default only 10,000 events are kept, which could lose a result.
  const queue = new Queue(QUEUE, { connection, streams: { events: { maxLen: 1_000_000 } } });
  const events = new QueueEvents(QUEUE, { connection, lastEventId: "0" });
  await queue.waitUntilReady();
  await events.waitUntilReady();

  // `waitUntilFinished` would cost each job a round trip.
  const resolvers = [];
  events.on("completed", ({ jobId, returnvalue }) => resolvers[Number(jobId.slice(1))](returnvalue));
  const prepare = (data) => ({
    name: "step",
    data,
    opts: { jobId: `j${resolvers.length}` },
    reply: new Promise((resolve) => resolvers.push(resolve)),
  });

  async function alone(data) {
    const { name, opts, reply } = prepare(data);
    await queue.add(name, data, opts);
    return reply;
  }

  async function inBulk({ calls, delay_ms }) {
    const jobs = Array.from({ length: calls }, (_, index) => prepare({ text: payload(index), delay_ms }));
    for (let first = 0; first < calls; first += BULK) await queue.addBulk(jobs.slice(first, first + BULK));
    return countRight(await Promise.all(jobs.map((job) => job.reply)));
  }

  return (plan) => (plan.at_once === 1 ? inWindow(plan, alone) : inBulk(plan));
}
