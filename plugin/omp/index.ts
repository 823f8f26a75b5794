// The entry that omp loads. It only registers: the rest is imported, and Convoke started, on first need.

import { existsSync, readFileSync } from "node:fs";
import type { ExtensionAPI, ExtensionContext, ToolDefinition } from "@oh-my-pi/pi-coding-agent";

// Before it starts, omp reads every file of ours that an import names, lazy and type-only ones too: 60 ms in all.
type Adapter = import("./adapter.ts").Adapter;
const ADAPTER = `${import.meta.dirname}/adapter.ts`;
const manifest: import("../protocol.ts").Manifest = JSON.parse(
  readFileSync(`${import.meta.dirname}/../manifest.json`, "utf8"),
);

/** omp loads its extensions again for each of its own subagents. This gives them the first one's adapter. */
const LOADED = Symbol.for("convoke.loaded");
/** Only a prompt like this is worth starting Convoke for when nobody is there. Convoke decides what it means. */
const MAY_ARM = /ultracode|\+[\d.]/i;
const SLASH_COMMAND = /^\/([^\s/]+)(\s|$)/;

export default function convoke(pi: ExtensionAPI): void {
  const isFirst = !Reflect.has(globalThis, LOADED);
  if (isFirst) Reflect.set(globalThis, LOADED, () => loaded);
  const parent: () => Promise<Adapter> | undefined = Reflect.get(globalThis, LOADED);
  let charge: ((reply: import("./modes.ts").ModelReply) => Promise<unknown>) | undefined;
  const isChild = (ctx: ExtensionContext) => !isFirst && !ctx.hasUI;
  let loaded: Promise<Adapter> | undefined;
  const load = () => {
    loaded ??= import(ADAPTER).then((module) => new module.Adapter(pi, register));
    return loaded;
  };

  function register({ name, description, words }: { name: string; description: string; words: string[] }): void {
    pi.registerCommand(name, {
      description,
      getArgumentCompletions: (typed) => {
        const fitting = words.filter((word) => word.startsWith(typed) && word !== typed && typed !== "");
        return fitting.length ? fitting.map((word) => ({ value: word, label: word })) : null;
      },
      handler: async (args, ctx) => (await load()).command(ctx, name, args),
    });
  }

  for (const command of manifest.commands) register(command);
  for (const { name, title, description, parameters } of manifest.tools.delivered) {
    pi.registerTool({
      name,
      label: title,
      description,
      parameters: parameters as ToolDefinition["parameters"],
      // Without this, omp leaves a tool out of the model's list.
      loadMode: "essential",
      execute: async (_id, input, signal, onUpdate, ctx) => {
        if (isChild(ctx)) throw new Error("A subagent cannot start or control workflows.");
        const onProgress = (text: string) => onUpdate?.({ content: [{ type: "text", text }] });
        const { text, details, isError } = await (await load()).tool(ctx, name, input, { signal, onProgress });
        return { content: [{ type: "text", text }], details, isError };
      },
    });
  }

  pi.on("session_start", async (_, ctx) => {
    if (isChild(ctx)) {
      const isOurs = (name: string) => manifest.tools.delivered.some((tool) => tool.name === name);
      await pi.setActiveTools(pi.getActiveTools().filter((name) => !isOurs(name)));
      charge = await (await parent())?.modes.subagent(ctx.sessionManager.getSessionId());
      return;
    }
    if (ctx.hasUI) ctx.setTimeout(async () => (await load()).open(ctx), 0);
    // omp would send a command that it does not know yet to the model, as a prompt.
    const given = process.argv.flatMap((word) => (existsSync(word) ? [] : (SLASH_COMMAND.exec(word)?.[1] ?? [])));
    if (given.length) await (await load()).commands.provide(ctx, given);
  });
  pi.on("session_switch", async ({ reason }, ctx) => (await loaded)?.switched(ctx, reason));
  pi.on("session_branch", async (_, ctx) => (await loaded)?.switched(ctx, "fork"));
  // Either may have taken the reminders out of what the model sees.
  pi.on("session_tree", async (_, ctx) => (await loaded)?.modes.compacted(ctx));
  pi.on("session_compact", async (_, ctx) => (await loaded)?.modes.compacted(ctx));
  pi.on("session_shutdown", async () => (await loaded)?.close());

  pi.on("input", async ({ text, source }, ctx) => {
    if (source === "extension") return;
    const { commands, modes } = await load();
    modes.typed(ctx, text);
    if (SLASH_COMMAND.test(text)) await commands.refresh(ctx);
  });
  pi.on("before_agent_start", async (event, ctx) => {
    const hasModes = () =>
      ctx.sessionManager.getBranch().some((it) => it.type === "custom" && it.customType === "convoke");
    if (isChild(ctx) || !(loaded || MAY_ARM.test(event.prompt) || hasModes())) return;
    return (await load()).modes.beforeStart(ctx, event);
  });
  pi.on("agent_start", async () => (await loaded)?.modes.working(true));
  pi.on("agent_end", async () => (await loaded)?.modes.working(false));
  pi.on("message_start", async ({ message }, ctx) => {
    const isHuman = ("attribution" in message ? (message.attribution ?? message.role) : message.role) === "user";
    if (isHuman) await (await loaded)?.modes.sent(ctx);
  });
  pi.on("message_end", async ({ message }, ctx) => {
    if (message.role === "assistant") await (charge?.(message) ?? (await loaded)?.modes.replied(ctx, message));
  });
  pi.on("tool_call", async ({ toolName, toolCallId }, ctx) => {
    const reason = toolName === "task" && (await (await loaded)?.modes.refusal(ctx, toolCallId));
    return reason ? { block: true, reason } : undefined;
  });
}
