// An ACP agent that gives every session the same id, and works on each prompt until it is cancelled.

import { createInterface } from "node:readline";

const results = { initialize: { protocolVersion: 1 }, "session/new": { sessionId: "only" } };

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method } = JSON.parse(line);
  if (method === "session/cancel") process.exit();
  if (results[method]) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: results[method] }));
}
