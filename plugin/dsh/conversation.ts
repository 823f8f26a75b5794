// Tells Convoke what happens in one conversation, in order, and keeps what Convoke answers.

import { mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import type { Bridge } from "../bridge.ts";
import type { Answer, Heard } from "../protocol.ts";
import type { Agent, CommandResult, Context, ModelChoice } from "./host.ts";

/** Longer than the bridge may take to start. */
const PATIENCE_MS = 15_000;
const LATE = "Convoke did not answer in time. `convoke doctor` may say why.";

export class Conversation {
  readonly agent: Agent;
  readonly bridge: Bridge;
  /** As the bridge knows it. */
  readonly handle: { id: string; manner: "jobs" };
  readonly #ctx: Context;
  #saved: unknown;
  #heard: Promise<unknown> = Promise.resolve();
  /** Kept until Convoke has answered, or a budget would be lost whenever the bridge could not be reached. */
  #unheard: Heard[] = [];
  /** Something has been waited for in vain, and nothing else is until that has been answered. */
  #isLate = false;
  #section: string | null = null;
  #reminders: string[] = [];
  #humanTurn = 0;
  /** By subagent. */
  readonly #verdicts = new Map<string, Promise<Answer | undefined>>();

  constructor(ctx: Context, agent: Agent, bridge: Bridge) {
    this.#ctx = ctx;
    this.agent = agent;
    this.bridge = bridge;
    this.handle = { id: agent.id, manner: "jobs" };
    this.#saved = load(agent.id);
    const parent = agent.session.header.parentSession;
    if (this.#saved === null && parent) {
      // Saved even when it is empty, so that the fork does not later take what its parent has become.
      this.#save(load(parent) ?? {});
      this.tell({ type: "forked" });
    }
  }

  said(text: string, turn: number): void {
    this.tell({ type: "message", text, steering: turn === this.#humanTurn });
    this.#humanTurn = turn;
  }

  /** A fault here must not end the turn. The tools report it, when one is called. */
  tell(event: Heard): void {
    this.#inOrder(() => {
      // What a turn that is over has left unheard no longer matters.
      if (event.type === "message" && !event.steering) this.#unheard = [];
      this.#unheard.push(event);
      return this.#catchUp();
    }).catch((error) => this.#warn(error));
  }

  delegated({ id, session }: Agent): void {
    const verdict = this.#ask({ type: "delegated", agent: id, parent: session.header.parentSession });
    this.#verdicts.set(
      id,
      verdict.catch((error) => this.#warn(error)),
    );
  }

  /** Whether the task that a subagent has just been given must not start. */
  async refuses({ id }: Agent): Promise<boolean> {
    const verdict = this.#verdicts.get(id);
    this.#verdicts.delete(id);
    return (await verdict)?.isError ?? false;
  }

  async command(name: string, args: string): Promise<CommandResult> {
    const next = await this.#inTime(this.bridge.call("command", { conversation: this.handle, name, args }));
    if ("text" in next) return { kind: "success", text: next.text };
    if (!("hear" in next)) return { kind: "error", text: "failure" in next ? next.failure : "That needs a terminal." };
    const { notice, isError } = await this.#ask(next.hear.event);
    return { kind: isError ? "error" : "success", text: notice ?? "" };
  }

  /** Throws unless Convoke has heard all that was told so far. */
  caughtUp(): Promise<void> {
    return this.#inTime(this.#inOrder(() => this.#catchUp()));
  }

  async section(): Promise<string | null> {
    await this.#inTime(this.#heard).catch(() => {});
    return this.#section;
  }

  async takeReminders(): Promise<string[]> {
    await this.#inTime(this.#heard).catch(() => {});
    return this.#reminders.splice(0);
  }

  /** The effort to send in place of the chosen one, if any. */
  async effortFor({ provider, model, reasoningEffort }: ModelChoice): Promise<string | undefined> {
    const info = await this.#ctx.llm.resolveModelInfo(provider, model).catch(() => undefined);
    const efforts = info?.reasoning?.efforts.map(({ id }) => id) ?? [];
    const effort = reasoningEffort ?? info?.reasoning?.defaultEffort;
    const heard = this.#ask({ type: "model", id: `${provider}/${model}`, efforts, effort });
    return (await heard.catch((error) => this.#warn(error)))?.effort ?? undefined;
  }

  #ask(event: Heard): Promise<Answer> {
    return this.#inTime(this.#inOrder(() => this.#catchUp().then(() => this.#hear(event))));
  }

  #inOrder<T>(work: () => Promise<T>): Promise<T> {
    const done = this.#heard.then(work);
    this.#heard = done.catch(() => {});
    return done;
  }

  /** Gives up the wait, but not the work. */
  #inTime<T>(work: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const giveUp = () => {
        this.#isLate = true;
        reject(new Error(LATE));
      };
      const timer = setTimeout(giveUp, this.#isLate ? 0 : PATIENCE_MS).unref();
      work.then(resolve, reject).finally(() => {
        clearTimeout(timer);
        this.#isLate = false;
      });
    });
  }

  async #catchUp(): Promise<void> {
    for (const event of [...this.#unheard]) {
      await this.#hear(event);
      this.#unheard.shift();
    }
  }

  async #hear(event: Heard): Promise<Answer> {
    const answer = await this.bridge.call("hear", { conversation: this.handle, saved: this.#saved, event });
    this.#section = answer.section;
    if (answer.reminder && !this.#reminders.includes(answer.reminder)) this.#reminders.push(answer.reminder);
    if (answer.save) this.#save(answer.save);
    return answer;
  }

  #save(state: unknown): void {
    this.#saved = state;
    try {
      save(this.agent.id, state);
    } catch (error) {
      this.#warn(error as Error);
    }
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
