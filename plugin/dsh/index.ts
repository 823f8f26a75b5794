// Convoke's plugin for DeepSeek Harness: its tools, and the hooks that Ultracode and turn budgets need.

import { randomUUID } from "node:crypto";
import { Bridge } from "../bridge.ts";
import manifest from "../manifest.json" with { type: "json" };
import { Conversation } from "./conversation.ts";
import type { Agent, Context, Message } from "./host.ts";
import { hostModels } from "./models.ts";
import { registerTools } from "./tools.ts";

export const name = "convoke";
export const inject = ["agents", "commands", "llm", "tools"];

const COMMANDS = ["ultracode", "effort", "workflows-trigger"];
/** The kinds of message that give a subagent a task, rather than news of the work that it has under way. */
const TASKS = ["user", "coordinator"];

export function apply(ctx: Context): void {
  /** By folder. */
  const bridges = new Map<string, Bridge>();
  /** By session. A subagent has the conversation of the agent that it works for. */
  const conversations = new Map<string, Conversation>();
  const withdrawals = new Map<string, () => void>();
  const own = (agent?: Agent) => {
    const conversation = agent && conversations.get(agent.id);
    return conversation?.agent === agent ? conversation : undefined;
  };

  function adopt(agent: Agent): void {
    const { cwd = process.cwd(), origin, parentSession = "" } = agent.session.header;
    if (origin === "subagent") {
      const served = conversations.get(parentSession);
      if (served) conversations.set(agent.id, served);
      return;
    }
    const bridge = bridges.get(cwd) ?? openBridge(ctx, cwd);
    bridges.set(cwd, bridge);
    const conversation = new Conversation(ctx, agent, bridge);
    conversations.set(agent.id, conversation);
    withdrawals.set(agent.id, registerTools(ctx, conversation));
  }

  ctx.agents.list().forEach(adopt);
  ctx.on("agent/created", ({ agent }) => adopt(agent));
  ctx.on("agent/disposed", ({ agent }) => {
    conversations.delete(agent.id);
    withdrawals.delete(agent.id);
  });
  ctx.effect(() => () => {
    for (const withdraw of withdrawals.values()) withdraw();
    for (const bridge of bridges.values()) bridge.close();
  });

  ctx.on("agent/inbox/claimed", ({ agent, message, turn }) => {
    if (agent.session.header.origin === "subagent") {
      if (TASKS.includes(message.source.kind)) conversations.get(agent.id)?.delegated(agent);
    } else if (message.source.kind === "user") {
      own(agent)?.said(message.content.map((it) => it.text ?? "").join("\n"), turn);
    }
  });
  ctx.on("session/event", (session, { type, data }) => {
    const conversation = conversations.get(session.id);
    if (type === "assistant/message") {
      const tokens = data.usage?.outputTokens || (data.interrupted ? 0 : null);
      conversation?.tell({ type: "output", tokens, agent: session.id });
    } else if (type === "compaction/end" && !data.error && conversation?.agent.id === session.id) {
      conversation.tell({ type: "compacted" });
    }
  });

  ctx.on("system-prompt/assemble", async (_, { agent }, next) => {
    const [assembly, text] = await Promise.all([next(), own(agent)?.section()]);
    if (!text) return assembly;
    // DSH's own section allows a workflow only when the user has asked for one.
    const sections = assembly.sections.filter((section) => section.name !== "tool:workflow");
    return { ...assembly, sections: [...sections, { name: "convoke:ultracode", text }] };
  });
  ctx.on("agent/pre-step", async ({ agent }, next) => {
    const [step, reminders = []] = await Promise.all([next(), own(agent)?.takeReminders()]);
    if (await conversations.get(agent.id)?.refuses(agent)) return { kind: "reject" };
    return step.kind === "enter" ? { ...step, messages: [...step.messages, ...reminders.map(reminder)] } : step;
  });
  // First, and so last to answer: DSH's own listener would put the picker's effort back.
  ctx.on(
    "agent/request",
    async ({ agent }, next) => {
      const choice = await next();
      const reasoningEffort = await own(agent)?.effortFor(choice);
      return reasoningEffort ? { ...choice, reasoningEffort } : choice;
    },
    { prepend: true },
  );

  for (const { name, description, words } of manifest.commands.filter(({ name }) => COMMANDS.includes(name))) {
    ctx.commands.register({
      name,
      description,
      input: { hint: words.join("|") },
      handler: async ({ agent, rawInput }) =>
        own(agent)?.command(name, rawInput) ?? { kind: "error", text: `A subagent has no /${name}.` },
    });
  }
}

function openBridge(ctx: Context, cwd: string): Bridge {
  return new Bridge(cwd, {
    event(event) {
      if (event.event === "notice") ctx.logger[event.level === "info" ? "info" : "warn"](event.text);
    },
    ask: async (ask) => (ask.kind === "models" ? hostModels(ctx, ask.conversation ?? "", ask.keys) : null),
    died: (message) => ctx.logger.warn(message),
  });
}

function reminder(text: string): Message {
  return {
    id: randomUUID(),
    role: "user",
    content: [{ type: "text", text }],
    source: { kind: "plugin", plugin: name },
  };
}
