// Joins omp's sessions to Convoke: one bridge for each folder that omp works in.

import { setTimeout } from "node:timers/promises";
import type { ExtensionAPI, ExtensionContext } from "@oh-my-pi/pi-coding-agent";
import { Bridge, type CallOptions } from "../bridge.ts";
import type { Ask, Event, Methods, Reply, SlashCommand } from "../protocol.ts";
import { Commands } from "./commands.ts";
import { Mailbox, receipts } from "./mailbox.ts";
import { hostModels } from "./models.ts";
import { Modes } from "./modes.ts";
import { Screens } from "./screens.ts";

/** A draft that has not changed for this long is not being typed. */
const TYPING_MS = 2_000;

export class Adapter {
  readonly commands: Commands;
  readonly modes: Modes;
  readonly #pi: ExtensionAPI;
  readonly #mailbox: Mailbox;
  readonly #screens = new Screens(this);
  readonly #bridges = new Map<string, Bridge>();
  /** For each folder, the conversation that its bridge knows to be on the screen. */
  readonly #opened = new Map<string, string>();
  readonly #warned = new Set<string>();
  /** The newest, for what a bridge says unasked. */
  #ctx: ExtensionContext | undefined;

  constructor(pi: ExtensionAPI, register: (command: SlashCommand) => void) {
    this.#pi = pi;
    this.#mailbox = new Mailbox(pi);
    this.commands = new Commands(this, pi, register);
    this.modes = new Modes(this, pi);
  }

  conversation(ctx: ExtensionContext) {
    return { id: ctx.sessionManager.getSessionId(), manner: ctx.hasUI ? "delivered" : "foreground" } as const;
  }

  async call<M extends keyof Methods>(ctx: ExtensionContext, method: M, params: Methods[M][0], options?: CallOptions) {
    await this.#open(ctx, options?.isUnasked);
    return this.#bridge(ctx).call(method, params, options);
  }

  open(ctx: ExtensionContext): Promise<void> {
    return this.quietly(ctx, () => this.modes.restore(ctx));
  }

  async switched(ctx: ExtensionContext, reason: string): Promise<void> {
    this.#opened.clear();
    await this.quietly(ctx, () => this.modes.restore(ctx, reason));
  }

  async tool(ctx: ExtensionContext, name: string, input: unknown, options: CallOptions): Promise<Reply> {
    await this.modes.caughtUp;
    return this.call(ctx, "tool", { conversation: this.conversation(ctx), name, arguments: input }, options);
  }

  async command(ctx: ExtensionContext, name: string, args: string): Promise<void> {
    try {
      const next = await this.call(ctx, "command", { conversation: this.conversation(ctx), name, args });
      if ("text" in next) this.show(ctx, next.text);
      else if ("failure" in next) this.show(ctx, next.failure, "error");
      else if ("hear" in next) await this.modes.command(ctx, next.hear.event, next.hear.prompt);
      else await this.#screens.navigate(ctx);
    } catch (error) {
      this.show(ctx, (error as Error).message, "error");
    }
  }

  close(): void {
    for (const bridge of this.#bridges.values()) bridge.close();
    this.#opened.clear();
  }

  show(ctx: ExtensionContext, text: string, level: "info" | "warning" | "error" = "info"): void {
    if (!text) return;
    if (ctx.hasUI) {
      ctx.ui.notify(text, level);
      return;
    }
    process[level === "info" && ctx.mode === "print" ? "stdout" : "stderr"].write(`${text}\n`);
    // omp ends with 0 whatever a command did.
    if (level === "error") process.once("exit", (code) => (process.exitCode = code || 1));
  }

  /** For work that the user did not ask for. It never fails, and says each thing that is wrong once. */
  async quietly<T>(ctx: ExtensionContext, work: () => Promise<T>): Promise<T | undefined> {
    try {
      return await work();
    } catch (error) {
      this.#warnOnce(ctx, (error as Error).message);
    }
  }

  #warnOnce(ctx: ExtensionContext, text: string): void {
    if (!this.#warned.has(text)) this.show(ctx, text, "warning");
    this.#warned.add(text);
  }

  async #open(ctx: ExtensionContext, isUnasked?: boolean): Promise<void> {
    this.#ctx = ctx;
    const conversation = this.conversation(ctx);
    if (!ctx.hasUI || this.#opened.get(ctx.cwd) === conversation.id) return;
    await this.#bridge(ctx).call("open", { conversation, receipts: [...receipts(ctx)] }, { isUnasked });
    this.#opened.set(ctx.cwd, conversation.id);
  }

  #bridge(first: ExtensionContext): Bridge {
    const { cwd } = first;
    const ctx = () => this.#ctx ?? first;
    const bridge =
      this.#bridges.get(cwd) ??
      new Bridge(cwd, {
        event: (event) => this.#hear(ctx(), cwd, event),
        ask: (ask, signal) => this.#ask(ctx(), ask, signal),
        died: (message) => {
          this.#opened.delete(cwd);
          this.#screens.panel(ctx(), cwd, []);
          this.show(ctx(), message, "warning");
        },
      });
    this.#bridges.set(cwd, bridge);
    return bridge;
  }

  #hear(ctx: ExtensionContext, cwd: string, event: Event): void {
    if (event.event === "notice") this.show(ctx, event.text, event.level);
    else if (event.event === "deliver") this.#mailbox.post(ctx, event);
    else if (event.event === "commands") this.commands.update(ctx, event.commands);
    else if (event.event === "status") ctx.ui.setStatus(`convoke:${event.key}`, event.text ?? undefined);
    else if (event.event === "panel") this.#screens.panel(ctx, cwd, event.lines);
    else this.#screens.screen(event.lines);
  }

  async #ask(ctx: ExtensionContext, ask: Ask, signal: AbortSignal): Promise<unknown> {
    if (ask.kind === "models") return hostModels(this.#pi, ctx, ask.keys);
    if (ask.kind === "taken") return this.commands.isTaken(ask.name);
    // A dialog would open unseen beneath the navigator, and take its keys.
    await this.#screens.navigating;
    // It would take the Enter that ends a message for an answer.
    for (let draft = ""; ![draft, ""].includes(ctx.ui.getEditorText()); await setTimeout(TYPING_MS)) {
      draft = ctx.ui.getEditorText();
    }
    if (signal.aborted) return null;
    if (ask.kind === "input") {
      // This dialog cuts its title to one line.
      this.show(ctx, ask.title);
      return (await ctx.ui.input(ask.title, ask.placeholder, { signal })) ?? null;
    }
    const chosen = await ctx.ui.select(ask.title, ask.options, { signal });
    return chosen === undefined ? null : ask.options.indexOf(chosen);
  }
}
