// An ACP agent that behaves as its prompt's <<tag>> says, in the ways that gemini 0.72 and opencode 1.19 do.

import { createServer } from "node:http";
import { createInterface } from "node:readline";

const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const sessions = new Map();

function prompt(id, { sessionId, prompt: [{ text }] }) {
  const tag = text.match(/<<(\w+)>>/)[1];
  sessions.set(sessionId, { id, tag });
  const say = (sessionUpdate, text, _meta) =>
    send({
      method: "session/update",
      params: { sessionId, update: { sessionUpdate, content: { type: "text", text }, _meta } },
    });
  const end = (text) => {
    say("agent_message_chunk", text);
    const usage = { inputTokens: 100, cachedReadTokens: 40, outputTokens: 10, thoughtTokens: 5, totalTokens: 110 };
    send({ id, result: { stopReason: "end_turn", usage } });
  };
  const isSecondTry = text.includes("was interrupted");
  switch (tag) {
    case "retried":
      say("agent_message_chunk", "Half an ans");
      say("agent_thought_chunk", "Retrying", { retry: true });
      return end("Whole");
    case "limited":
      return send({ id, error: { code: 429, message: "Rate limit exceeded. Try again later." } });
    case "refused":
      return send({ id, error: { code: -32603, message: "Internal error: No.", data: { errorName: "APIError" } } });
    case "waiting":
      return;
    case "culprit":
    case "bystander":
      if (isSecondTry && tag === "bystander") return end("survived");
      if (isSecondTry || [...sessions.values()].filter(Boolean).length === 2) process.exit(9);
      return;
    default:
      return end("done");
  }
}

function lookUp([, , id, part]) {
  const tokens = { input: 300, output: 20, reasoning: 10, cache: { read: 0, write: 0 } };
  const next = Date.UTC(2100, 0);
  const waiting = [...sessions].filter(([, session]) => session?.tag === "waiting");
  if (id === "status")
    return Object.fromEntries(waiting.map(([id]) => [id, { type: "retry", message: "Spent", next }]));
  if (part === "children") return id === "child" ? [] : [{ id: "child", cost: 0.25, tokens }];
  const error = { data: { statusCode: 429, responseBody: '{"error":{"code":"insufficient_quota"}}' } };
  if (part === "message") return [{ info: sessions.get(id).tag === "refused" ? { error } : {} }];
  return { id, cost: 0.25, tokens };
}

const port = process.argv.find((word) => word.startsWith("--port="))?.slice(7);
if (port) {
  const { OPENCODE_SERVER_USERNAME: user, OPENCODE_SERVER_PASSWORD: password } = process.env;
  const server = createServer(({ url, headers }, response) => {
    if (!password || headers.authorization !== `Basic ${btoa(`${user}:${password}`)}`) response.writeHead(401).end();
    else response.end(JSON.stringify(lookUp(url.split("?")[0].split("/"))));
  });
  await new Promise((listening) => server.listen(Number(port), "127.0.0.1", listening));
}

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (method === "initialize") send({ id, result: { protocolVersion: 1 } });
  if (method === "session/new") send({ id, result: { sessionId: `s${sessions.set(`s${sessions.size + 1}`).size}` } });
  if (method === "session/prompt") prompt(id, params);
  if (method === "session/cancel") send({ id: sessions.get(params.sessionId).id, result: { stopReason: "cancelled" } });
}
