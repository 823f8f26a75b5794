// A host's end of `convoke bridge`, which is started on the first call and again after it has died.

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { launcher } from "./launcher.ts";
import manifest from "./manifest.json" with { type: "json" };
import type { Ask, Event, Methods } from "./protocol.ts";

const GREETING_MS = 10_000;
/** How long a cancelled call may take to say what it left behind. */
const CANCEL_MS = 2_000;
const PATIENCE_MS = 3_000;
/** After a failed start, which may have taken all of `GREETING_MS`. */
const RESPITE_MS = 60_000;
const STDERR_KEPT = 4_000;
const FIX = "Install Convoke, run `convoke setup` for this host again, and restart the host.";

export interface Host {
  event(event: Event): void;
  /** Null dismisses the question. The signal withdraws it. */
  ask(ask: Ask, signal: AbortSignal): Promise<unknown>;
  /** The process has ended unasked, after it had started well. */
  died?(message: string): void;
}

export interface CallOptions {
  signal?: AbortSignal;
  onProgress?(line: string): void;
  /** The host waits for this though the user has not asked for it, so it must not take long. */
  isUnasked?: boolean;
}

interface Call extends CallOptions {
  resolve(result: unknown): void;
  reject(error: Error): void;
}

export class Bridge {
  readonly #cwd: string;
  readonly #host: Host;
  readonly #calls = new Map<number, Call>();
  readonly #asks = new Map<number, AbortController>();
  #child: ChildProcessWithoutNullStreams | undefined;
  #ready: Promise<void> | undefined;
  #lastId = 0;
  #failedStart: { error: Error; at: number } | undefined;

  constructor(cwd: string, host: Host) {
    this.#cwd = cwd;
    this.#host = host;
  }

  async call<M extends keyof Methods>(method: M, params: Methods[M][0], options: CallOptions = {}) {
    const failed = this.#failedStart;
    if (!this.#ready && options.isUnasked && failed && Date.now() - failed.at < RESPITE_MS) throw failed.error;
    this.#ready ??= this.#start();
    await this.#ready;
    options.signal?.throwIfAborted();
    if (!this.#child) throw new Error("Convoke has stopped. Try again.");
    const id = ++this.#lastId;
    const giveUpAfter = (ms: number) =>
      setTimeout(() => this.#calls.get(id)?.reject(new Error("Convoke did not answer in time.")), ms).unref();
    const cancel = () => {
      this.#send({ cancel: id });
      giveUpAfter(CANCEL_MS);
    };
    if (options.isUnasked) giveUpAfter(PATIENCE_MS);
    options.signal?.addEventListener("abort", cancel);
    try {
      return (await new Promise((resolve, reject) => {
        this.#calls.set(id, { ...options, resolve, reject });
        this.#send({ id, method, params });
      })) as Methods[M][1];
    } finally {
      options.signal?.removeEventListener("abort", cancel);
      this.#calls.delete(id);
    }
  }

  /** The process pauses its runs and ends, in its own time. */
  close(reason = new Error("Convoke was closed.")): void {
    const child = this.#child;
    this.#child = this.#ready = undefined;
    child?.stdin.end();
    child?.stdout.destroy();
    child?.stderr.destroy();
    child?.unref();
    for (const call of this.#calls.values()) call.reject(reason);
    for (const ask of this.#asks.values()) ask.abort();
  }

  #send(line: object): void {
    // JSON.stringify escapes half of a surrogate pair, which Rust would refuse.
    const whole = (_: string, value: unknown) => (typeof value === "string" ? value.toWellFormed() : value);
    this.#child?.stdin.write(`${JSON.stringify(line, whole)}\n`);
  }

  #start(): Promise<void> {
    return new Promise((resolve, reject) => {
      const { command, env } = launcher(this.#cwd);
      // In a session of its own, it outlives a closed terminal for long enough to pause its runs.
      const child = spawn(command, ["bridge"], { cwd: this.#cwd, env, detached: true });
      this.#child = child;
      let [greeted, said] = [false, ""];
      const fail = (message: string) => {
        clearTimeout(timer);
        reject(new Error(message));
        if (this.#child !== child) return;
        this.close(new Error(message));
        if (greeted) return this.#host.died?.(message);
        this.#failedStart = { error: new Error(message), at: Date.now() };
        child.kill();
      };
      const mismatch = () => fail(`${command} is not the version of Convoke that this plugin came with. ${FIX}`);
      const timer = setTimeout(() => fail(`${command} did not answer. \`convoke doctor\` may say why.`), GREETING_MS);

      child.stdin.on("error", () => {});
      child.on("error", (error) => fail(`Cannot start ${command}: ${error.message}. ${FIX}`));
      child.on("close", (code, signal) => {
        const cause = said.trim().replace(/^error: /, "") || signal || `exit code ${code}`;
        if (greeted) fail(`Convoke has stopped (${cause}). Finished work is kept, and it starts again when needed.`);
        else if (said.includes("unrecognized subcommand")) mismatch();
        else fail(`Convoke cannot start: ${cause}`);
      });
      eachLine(child.stderr, (line) => {
        if (line.startsWith("note: ")) this.#host.event({ event: "notice", level: "warning", text: line.slice(6) });
        else said = `${said}${line}\n`.slice(-STDERR_KEPT);
      });
      eachLine(child.stdout, (text) => {
        const line = parse(text);
        if (greeted) return this.#receive(line);
        if (line.protocol !== manifest.protocol) return mismatch();
        clearTimeout(timer);
        greeted = true;
        this.#failedStart = undefined;
        resolve();
      });
    });
  }

  #receive(line: Line): void {
    const call = this.#calls.get(line.id ?? 0);
    if (line.event === "withdraw") this.#asks.get(line.ask ?? -1)?.abort();
    else if (line.event) this.#host.event(line as Event);
    else if (line.ask !== undefined) void this.#answer(line.ask, line as Ask);
    else if (line.progress !== undefined) call?.onProgress?.(line.progress);
    else if (line.error !== undefined) call?.reject(new Error(line.error));
    else call?.resolve(line.result);
  }

  async #answer(number: number, ask: Ask): Promise<void> {
    const withdrawn = new AbortController();
    this.#asks.set(number, withdrawn);
    const value = await this.#host.ask(ask, withdrawn.signal).catch(() => null);
    if (this.#asks.get(number) === withdrawn) this.#asks.delete(number);
    if (!withdrawn.signal.aborted) this.#send({ answer: number, value });
  }
}

type Line = Partial<{
  protocol: number;
  id: number;
  result: unknown;
  error: string;
  progress: string;
  event: string;
  ask: number;
  kind: string;
}>;

function parse(text: string): Line {
  try {
    return JSON.parse(text) ?? {};
  } catch {
    return {};
  }
}

/** Not `readline`, which also ends a line at U+2028. A fault in `take` must not bring the host down. */
function eachLine(stream: NodeJS.ReadableStream, take: (line: string) => void): void {
  let open = "";
  stream.setEncoding("utf8").on("data", (chunk: string) => {
    const lines = chunk.split("\n");
    lines[0] = open + lines[0];
    open = lines.pop() ?? "";
    for (const line of lines) {
      try {
        take(line);
      } catch (error) {
        process.emitWarning(`Convoke's plugin: ${error}`);
      }
    }
  });
}
