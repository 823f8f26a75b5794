// A small MCP server. It speaks on its standard streams or, given "http", on a loopback port that it prints.
// Given "modern", it knows only MCP 2026-07-28.

import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createInterface } from "node:readline";

const inputSchema = { type: "object", properties: { path: { type: "string" } } };
const tools = [
  { name: "look", description: "Look", inputSchema, annotations: { readOnlyHint: true } },
  { name: "save", description: "Save", inputSchema },
  { name: "workflow", description: "Start a workflow", inputSchema },
];

function call({ arguments: { path } }, authorization) {
  if (path === "crash") process.exit(9);
  try {
    if (path) writeFileSync(path, "saved");
    const { NOTES_TOKEN, LOCAL_KEY } = process.env;
    return { content: [{ type: "text", text: `${process.pid} ${authorization ?? NOTES_TOKEN} ${LOCAL_KEY}` }] };
  } catch (error) {
    return { content: [{ type: "text", text: `failed: ${error.code}` }], isError: true };
  }
}

function answer(text, authorization) {
  const { id, method, params } = JSON.parse(text);
  if (id === undefined) return "";
  if (method === "initialize" && process.argv.includes("modern")) {
    return JSON.stringify({ jsonrpc: "2.0", id, error: { code: -32601, message: method } });
  }
  const result = {
    "server/discover": () => ({
      resultType: "complete",
      supportedVersions: ["2026-07-28"],
      capabilities: { tools: {} },
      ttlMs: 0,
      cacheScope: "private",
    }),
    initialize: () => ({
      protocolVersion: "2025-06-18",
      capabilities: { tools: {} },
      serverInfo: { name: "notes", version: "1" },
    }),
    "tools/list": () => ({ tools }),
    "tools/call": () => call(params, authorization),
  }[method]?.();
  return JSON.stringify({
    jsonrpc: "2.0",
    id,
    ...(result ? { result } : { error: { code: -32601, message: method } }),
  });
}

if (process.argv[2] === "http") {
  const server = createServer(async (request, response) => {
    if (request.method !== "POST") return response.writeHead(405).end();
    const reply = answer(Buffer.concat(await request.toArray()), request.headers.authorization);
    response.writeHead(reply ? 200 : 202, { "content-type": "application/json" }).end(reply);
  });
  server.listen(0, "127.0.0.1", () => console.log(server.address().port));
  process.stdin.on("end", () => process.exit()).resume();
} else {
  for await (const line of createInterface({ input: process.stdin })) {
    const reply = answer(line);
    if (reply) console.log(reply);
  }
}
