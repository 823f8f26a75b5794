// Tells Convoke what happens in one conversation, in order, and keeps what Convoke answers.

import { mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import type { Bridge } from "../bridge.ts";
import type { Answer, Heard } from "../protocol.ts";
import type { Agent, CommandResult, Context, ModelChoice } from "./host.ts";

const PATIENCE_MS = 3_000;

export class Conversation {
  readonly agent: Agent;
  readonly bridge: Bridge;
  /** As the bridge knows it. */
  readonly handle: { id: string; manner: "jobs" };
  readonly #ctx: Context;
  #saved: unknown;
  #heard: Promise<unknown> = Promise.resolve();
  #section: string | null = null;
  #reminders: string[] = [];
  #humanTurn = 0;
  /** DSH keeps the effort of a session's last request, so Ultracode's must be taken back. */
  #effortToRestore: string | null = null;

  constructor(ctx: Context, agent: Agent, bridge: Bridge) {
    this.#ctx = ctx;
    this.agent = agent;
    this.bridge = bridge;
    this.handle = { id: agent.id, manner: "jobs" };
    this.#saved = load(agent.id);
    const parent = agent.session.header.parentSession;
    if (this.#saved === null && parent) {
      // Saved even when it is empty, so that the fork does not later take what its parent has become.
      this.#saved = load(parent) ?? {};
      this.#heard = this.#hear({ type: "forked" }, true).catch((error) => this.#warn(error));
    }
  }

  said(text: string, turn: number): void {
    this.tell({ type: "message", text, steering: turn === this.#humanTurn });
    this.#humanTurn = turn;
  }

  /** A fault here must not end the turn. The tools report it, when one is called. */
  tell(event: Heard): Promise<Answer | undefined> {
    return this.#hear(event).catch((error) => this.#warn(error));
  }

  async command(name: string, args: string): Promise<CommandResult> {
    const next = await this.bridge.call("command", { conversation: this.handle, name, args });
    if ("text" in next) return { kind: "success", text: next.text };
    if (!("hear" in next)) return { kind: "error", text: "failure" in next ? next.failure : "That needs a terminal." };
    const { effort, section, notice, isError } = await this.#hear(next.hear.event);
    if (effort) this.#effortToRestore = section ? null : effort;
    return { kind: isError ? "error" : "success", text: notice ?? "" };
  }

  /** Waits until Convoke has heard all that was told so far. */
  async caughtUp(): Promise<void> {
    await this.#heard;
  }

  async section(): Promise<string | null> {
    await this.#heard;
    return this.#section;
  }

  async takeReminders(): Promise<string[]> {
    await this.#heard;
    return this.#reminders.splice(0);
  }

  /** The effort to send in place of the chosen one, if any. */
  async effortFor({ provider, model, reasoningEffort }: ModelChoice): Promise<string | undefined> {
    const info = await this.#ctx.llm.resolveModelInfo(provider, model).catch(() => undefined);
    const efforts = info?.reasoning?.efforts.map(({ id }) => id) ?? [];
    const effort = reasoningEffort ?? info?.reasoning?.defaultEffort;
    const restored = efforts.find((it) => it === this.#effortToRestore && effort === efforts.at(-1));
    this.#effortToRestore = null;
    const answer = await this.tell({ type: "model", id: `${provider}/${model}`, efforts, effort: restored ?? effort });
    return answer?.effort ?? restored;
  }

  #hear(event: Heard, mustSave = false): Promise<Answer> {
    const answered = this.#heard.then(async () => {
      const params = { conversation: this.handle, saved: this.#saved, event };
      const answer = await this.bridge.call("hear", params, { signal: AbortSignal.timeout(PATIENCE_MS) });
      this.#section = answer.section;
      if (answer.reminder) this.#reminders.push(answer.reminder);
      this.#saved = answer.save ?? this.#saved;
      if (answer.save || mustSave) save(this.agent.id, this.#saved);
      return answer;
    });
    this.#heard = answered.catch(() => {});
    return answered;
  }

  #warn(error: Error): undefined {
    this.#ctx.logger.warn(error.message);
  }
}

/** Not in the session's log, since DSH refuses to reopen one that holds an event it does not know. */
function fileOf(session: string): string {
  const home = process.env.DSH_HOME || join(homedir(), ".dsh");
  return join(home, "convoke-sessions", `${encodeURIComponent(session)}.json`);
}

function load(session: string): unknown {
  try {
    return JSON.parse(readFileSync(fileOf(session), "utf8"));
  } catch {
    return null;
  }
}

function save(session: string, state: unknown): void {
  const file = fileOf(session);
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(`${file}.new`, JSON.stringify(state));
  renameSync(`${file}.new`, file);
}
