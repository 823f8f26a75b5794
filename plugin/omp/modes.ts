// Tells Convoke what happens in a conversation, and does what Ultracode, the trigger word and budgets then ask for.

import { setTimeout } from "node:timers/promises";
import type { BeforeAgentStartEvent, ExtensionAPI, ExtensionContext } from "@oh-my-pi/pi-coding-agent";
import type { Answer, Heard } from "../protocol.ts";
import type { Adapter } from "./adapter.ts";

const ENTRY = "convoke";
const UNASKED = { isUnasked: true };
/** A command, or the mark that queues a message. */
const BEFORE_THE_PROMPT = /^(\/[^\s/]+(\s+|$)|[-=]>\s*)/;
const TURN_START_MS = 30_000;
const POLL_MS = 20;

type Level = Parameters<ExtensionAPI["setThinkingLevel"]>[0];

export type ModelReply = { usage: { output: number }; content: unknown[] };

/** omp writes zero where a provider reported nothing. */
function output({ usage, content }: ModelReply): Heard {
  return { type: "output", tokens: usage.output || (content.length ? null : 0) };
}

/** What the user gave, and the event that it is if it becomes a prompt. */
interface Given {
  text: string;
  event: Heard;
}

/**
 * A message is heard when it is sent, and not when it is typed: omp's `input` event misses follow-ups and a prompt on the
 * command line, and has lines that never reach the model.
 */
export class Modes {
  /** Settles when Convoke has heard the newest message, and so knows the turn's budget. */
  caughtUp: Promise<unknown> | undefined;
  readonly #adapter: Adapter;
  readonly #pi: ExtensionAPI;
  #given: Given[] = [];
  /** omp may prepare a prompt several times, or never send it, and prepares its own like the user's. */
  #prepared: { event: Heard; from: Given[] } | undefined;
  #isWorking = false;
  /** Of the newest turn. */
  #ofTurn: ExtensionContext | undefined;
  #conversation: string | undefined;

  constructor(adapter: Adapter, pi: ExtensionAPI) {
    this.#adapter = adapter;
    this.#pi = pi;
  }

  /** `reason` is omp's, for a switch from another conversation. */
  async restore(ctx: ExtensionContext, reason?: string): Promise<void> {
    const [earlier, params] = [this.#conversation, this.#params(ctx)];
    this.#conversation = params.conversation.id;
    if (earlier && earlier !== this.#conversation) {
      const effort = await this.#adapter.call(ctx, "succeed", { ...params, earlier }, UNASKED);
      // A new conversation starts without Ultracode, but omp leaves it at the last one's effort.
      if (effort && reason === "new") this.#pi.setThinkingLevel(effort as Level);
    }
    if (reason === "fork") await this.#hear(ctx, { type: "forked" });
    await this.#hearModel(ctx);
  }

  typed(ctx: ExtensionContext, line: string): void {
    if (ctx.isIdle()) [this.#given, this.#isWorking] = [[], false];
    const text = line.replace(BEFORE_THE_PROMPT, "");
    if (text)
      this.#given.push({
        text,
        event: { type: "message", interactive: !BEFORE_THE_PROMPT.exec(line)?.[0].startsWith("/") },
      });
  }

  async command(ctx: ExtensionContext, event: Heard, prompt: string | null): Promise<void> {
    if (prompt === null) {
      await this.#hearModel(ctx);
      await this.#hear(ctx, event);
      return;
    }
    const given = { text: prompt, event };
    this.#given = [...this.#given.filter(({ text }) => !text.endsWith(prompt)), given];
    this.#pi.sendUserMessage(prompt, ctx.isIdle() ? undefined : { deliverAs: "followUp" });
    if (ctx.hasUI) return;
    // `omp -p` ends when a command does, and tells nobody when a turn that was sent has begun, or could not.
    const deadline = Date.now() + TURN_START_MS;
    while (ctx.isIdle() && this.#given.includes(given) && Date.now() < deadline) await setTimeout(POLL_MS);
    while (!ctx.isIdle()) await setTimeout(POLL_MS);
  }

  beforeStart(ctx: ExtensionContext, { prompt, systemPrompt }: BeforeAgentStartEvent) {
    // Several queued messages may be one prompt, and a skill's or a template's text is not the user's.
    const from = this.#given.filter(({ text }) => prompt.includes(text));
    const text = from.map((given) => given.text).join("\n\n") || prompt;
    const event = { type: "message", interactive: false, ...from.at(-1)?.event, text, steering: this.#isWorking };
    this.#prepared = { event, from };
    this.#ofTurn = ctx;
    return this.#adapter.quietly(ctx, async () => {
      await this.#hearModel(ctx);
      const params = { ...this.#params(ctx), event };
      const { section, reminder } = await this.#adapter.call(ctx, "rehearse", params, UNASKED);
      return {
        systemPrompt: section ? [...systemPrompt, section] : undefined,
        message: reminder ? { customType: "workflow-reminder", content: reminder, display: false } : undefined,
      };
    });
  }

  working(isWorking: boolean): void {
    this.#isWorking = isWorking;
  }

  /** A message of the user's has gone into the conversation. */
  async sent(ctx: ExtensionContext): Promise<void> {
    if (!this.#prepared) return;
    const { event, from } = this.#prepared;
    this.#prepared = undefined;
    this.#given = this.#given.filter((given) => !from.includes(given));
    this.caughtUp = this.#adapter.quietly(ctx, () => this.#hear(ctx, event));
    await this.caughtUp;
  }

  async replied(ctx: ExtensionContext, reply: ModelReply): Promise<void> {
    await this.#adapter.quietly(ctx, () => this.#hear(ctx, output(reply)));
  }

  /** Why a call of omp's `task` tool must start no subagent, if the turn's budget is spent. */
  async refusal(ctx: ExtensionContext, call: string): Promise<string | null | undefined> {
    const answer = await this.#adapter.quietly(ctx, () => this.#hear(ctx, { type: "delegated", agent: call }));
    return answer?.isError ? answer.reminder : undefined;
  }

  /** Binds one of omp's own subagents to the turn's budget, and gives what charges its replies to that. */
  async subagent(agent: string): Promise<((reply: ModelReply) => Promise<unknown>) | undefined> {
    const ctx = this.#ofTurn;
    if (!ctx) return;
    const params = this.#params(ctx);
    const tell = (event: Heard) =>
      this.#adapter.quietly(ctx, () => this.#adapter.call(ctx, "hear", { ...params, event }, UNASKED));
    await tell({ type: "delegated", agent });
    return (reply) => tell({ ...output(reply), agent });
  }

  async compacted(ctx: ExtensionContext): Promise<void> {
    await this.#adapter.quietly(ctx, () => this.#hear(ctx, { type: "compacted" }));
  }

  #hearModel(ctx: ExtensionContext): Promise<Answer> {
    const model = ctx.models.current();
    const [id, levels] = [`${model?.provider}/${model?.id}`, model?.thinking?.efforts ?? []];
    const efforts = levels.length ? ["off", ...levels] : [];
    return this.#hear(ctx, { type: "model", id, efforts, effort: this.#pi.getThinkingLevel() });
  }

  #params(ctx: ExtensionContext) {
    const entry = ctx.sessionManager.getBranch().findLast((it) => it.type === "custom" && it.customType === ENTRY);
    return { conversation: this.#adapter.conversation(ctx), saved: entry?.type === "custom" ? entry.data : null };
  }

  async #hear(ctx: ExtensionContext, event: Heard): Promise<Answer> {
    const answer = await this.#adapter.call(ctx, "hear", { ...this.#params(ctx), event }, UNASKED);
    if (answer.save) this.#pi.appendEntry(ENTRY, answer.save);
    const fault = event.type === "delegated" ? "warning" : "error";
    if (answer.notice) this.#adapter.show(ctx, answer.notice, answer.isError ? fault : "info");
    ctx.ui.setStatus(ENTRY, answer.status ?? undefined);
    if (answer.effort && answer.effort !== this.#pi.getThinkingLevel()) {
      this.#pi.setThinkingLevel(answer.effort as Level);
      // Convoke must know that the level was reached, to notice when the user lowers it.
      if (answer.effort === this.#pi.getThinkingLevel()) await this.#hearModel(ctx);
    }
    return answer;
  }
}
