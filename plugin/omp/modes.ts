// Tells Convoke what happens in a conversation, and does what Ultracode, the trigger word and budgets then ask for.

import { setTimeout } from "node:timers/promises";
import type { BeforeAgentStartEvent, ExtensionAPI, ExtensionContext } from "@oh-my-pi/pi-coding-agent";
import type { Answer, Heard } from "../protocol.ts";
import type { Adapter } from "./adapter.ts";

const ENTRY = "convoke";
const PATIENCE_MS = 3_000;
const TURN_START_MS = 30_000;
const POLL_MS = 20;

type Level = Parameters<ExtensionAPI["setThinkingLevel"]>[0];

export class Modes {
  readonly #adapter: Adapter;
  readonly #pi: ExtensionAPI;
  /** omp may prepare one prompt several times. */
  #prepared: { prompt: string; reminder?: string | null } | undefined;

  constructor(adapter: Adapter, pi: ExtensionAPI) {
    this.#adapter = adapter;
    this.#pi = pi;
  }

  async restore(ctx: ExtensionContext, isFork = false): Promise<void> {
    if (isFork) await this.#hear(ctx, { type: "forked" });
    await this.#hearModel(ctx);
  }

  /** Gives what to add to the message. */
  typed(ctx: ExtensionContext, text: string): Promise<string | null | undefined> {
    return this.#adapter.quietly(ctx, async () => {
      await this.#hearModel(ctx);
      return (await this.#hear(ctx, { type: "message", text, steering: !ctx.isIdle() })).reminder;
    });
  }

  async command(ctx: ExtensionContext, event: Heard, prompt: string | null): Promise<void> {
    await this.#hearModel(ctx);
    const { reminder } = await this.#hear(ctx, event);
    if (prompt === null) return;
    this.#prepared = { prompt: [prompt, reminder].filter(Boolean).join("\n\n") };
    this.#pi.sendUserMessage(this.#prepared.prompt, ctx.isIdle() ? undefined : { deliverAs: "followUp" });
    if (ctx.hasUI) return;
    // `omp -p` ends when a command does, and tells nobody when a turn that was sent has begun, or could not.
    const deadline = Date.now() + TURN_START_MS;
    while (ctx.isIdle() && this.#prepared && Date.now() < deadline) await setTimeout(POLL_MS);
    while (!ctx.isIdle()) await setTimeout(POLL_MS);
  }

  beforeStart(ctx: ExtensionContext, { prompt, systemPrompt }: BeforeAgentStartEvent) {
    return this.#adapter.quietly(ctx, async () => {
      let { section } = await this.#hearModel(ctx);
      // omp has no input event for a prompt on its command line.
      if (!ctx.hasUI && this.#prepared?.prompt !== prompt) {
        const answer = await this.#hear(ctx, { type: "message", text: prompt, interactive: false });
        this.#prepared = { prompt, reminder: answer.reminder };
        section = answer.section;
      }
      const content = this.#prepared?.reminder;
      return {
        systemPrompt: section ? [...systemPrompt, section] : undefined,
        message: content ? { customType: "workflow-reminder", content, display: false } : undefined,
      };
    });
  }

  async replied(ctx: ExtensionContext, reply: { usage: { output: number }; content: unknown[] }): Promise<void> {
    this.#prepared = undefined;
    // omp writes zero where a provider reported nothing.
    const tokens = reply.usage.output || (reply.content.length ? null : 0);
    await this.#adapter.quietly(ctx, () => this.#hear(ctx, { type: "output", tokens }));
  }

  async compacted(ctx: ExtensionContext): Promise<void> {
    await this.#adapter.quietly(ctx, () => this.#hear(ctx, { type: "compacted" }));
  }

  #hearModel(ctx: ExtensionContext): Promise<Answer> {
    const model = ctx.models.current();
    const [id, efforts] = [`${model?.provider}/${model?.id}`, model?.thinking?.efforts ?? []];
    return this.#hear(ctx, { type: "model", id, efforts, effort: this.#pi.getThinkingLevel() });
  }

  async #hear(ctx: ExtensionContext, event: Heard): Promise<Answer> {
    const entry = ctx.sessionManager.getBranch().findLast((it) => it.type === "custom" && it.customType === ENTRY);
    const saved = entry?.type === "custom" ? entry.data : null;
    const params = { conversation: this.#adapter.conversation(ctx), saved, event };
    const answer = await this.#adapter.call(ctx, "hear", params, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (answer.save) this.#pi.appendEntry(ENTRY, answer.save);
    if (answer.notice) this.#adapter.show(ctx, answer.notice, answer.isError ? "error" : "info");
    ctx.ui.setStatus(ENTRY, answer.status ?? undefined);
    if (answer.effort && answer.effort !== this.#pi.getThinkingLevel()) {
      this.#pi.setThinkingLevel(answer.effort as Level);
      // Convoke must know that the level was reached, to notice when the user lowers it.
      if (answer.effort === this.#pi.getThinkingLevel()) await this.#hearModel(ctx);
    }
    return answer;
  }
}
