// The globals of a Convoke workflow script. Use with an ECMAScript `lib` alone: there is no DOM and no Node.js.

/** What a script exports as `meta`, in its first statement. It may hold only literals. */
interface WorkflowMeta {
  /** The name that runs are listed under. */
  name: string;
  /** What the workflow does, in one line. */
  description: string;
  /** The model of calls that choose no other. */
  model?: string;
  /** The phases in order. The run starts in the first. */
  phases?: WorkflowPhase[];
  /** Any other key is kept. */
  [key: string]: unknown;
}

/** An entry of `meta.phases`. */
interface WorkflowPhase {
  /** The title that `phase()` and the `phase` option refer to. */
  title: string;
  /** The model of this phase's calls, ahead of `meta.model`. */
  model?: string;
  /** Any other key is kept. */
  [key: string]: unknown;
}

/** A value whose shape only the script knows. */
// biome-ignore lint/suspicious/noExplicitAny: scripts are JavaScript, and cannot narrow `unknown` with a cast
type Unchecked = any;

/** A JSON Schema with `type: "object"` at its root. `$ref` may point only inside it. */
type AgentSchema = Record<string, unknown>;

/** The options of `agent()`. */
interface AgentOptions {
  /** The name to show for this call. */
  label?: string | number;
  /** A phase other than the current one. Use it inside `parallel` and `pipeline`. */
  phase?: string | number;
  /** A JSON Schema with an object at its root. The call then gives an object that fits it. */
  schema?: AgentSchema;
  /** A `provider/id`, a bare id or an alias. It comes before every other choice of model. */
  model?: string;
  /** The provider to look for the model at. */
  provider?: string;
  /** `small`, `medium`, `big` or another configured tier. One that is not set is the run's model. */
  tier?: "small" | "medium" | "big" | (string & {});
  /** How much the model reasons. */
  effort?: "off" | "minimal" | "low" | "medium" | "high" | "xhigh" | "max";
  /** The name of an agent definition: a role with its own tools and model. An unknown name is fatal. */
  agentType?: string;
  /** Gives the agent a private checkout of HEAD. Its work comes back as a branch. */
  isolation?: "worktree";
  /** Keeps the agent from writing to the workspace. */
  readOnly?: boolean;
  /** Another spelling of `readOnly: true`. */
  sandbox?: "read-only";
  /** Tools to withhold, such as `"bash"` or `"Bash(git push:*)"`. */
  disallowedTools?: string[];
  /** What hosts the session: `native`, or the name of an ACP agent. */
  runner?: string;
  /** The limit for one attempt, in milliseconds. `null` lifts the run's timeout. */
  timeoutMs?: number | null;
  /** How long a reply may stay silent, in milliseconds. */
  stallMs?: number;
  /** Further attempts after a failure, from 0 to 3. */
  retries?: number;
}

/** Runs an agent and gives an object that fits the schema, or `null` if it failed. Throws if no answer fits. */
declare function agent<T = Record<string, Unchecked>>(
  prompt: string,
  options: AgentOptions & { schema: AgentSchema },
): Promise<T | null>;
/** Runs an agent and gives its final text, or `null` if it failed. */
declare function agent(prompt: string, options?: AgentOptions): Promise<string | null>;

/** Calls the functions side by side and gives their results in order, with `null` for each that failed. */
declare function parallel<T extends readonly (() => unknown)[] | []>(
  functions: T,
): Promise<{ -readonly [K in keyof T]: T[K] extends () => infer R ? Awaited<R> | null : never }>;

/** A step of `pipeline()`. It is called even when the step before it gave `null`. */
type PipelineStage<Previous, Item, Result> = (previous: Awaited<Previous>, item: Item, index: number) => Result;

/** Takes each item through the stages, none waiting for another, and gives each one's last result or `null`. */
declare function pipeline<I = Unchecked, A = unknown>(
  items: readonly I[],
  first: PipelineStage<I, I, A>,
): Promise<(Awaited<A> | null)[]>;
/** Takes each item through two stages. */
declare function pipeline<I = Unchecked, A = unknown, B = unknown>(
  items: readonly I[],
  first: PipelineStage<I, I, A>,
  second: PipelineStage<A, I, B>,
): Promise<(Awaited<B> | null)[]>;
/** Takes each item through three stages. */
declare function pipeline<I = Unchecked, A = unknown, B = unknown, C = unknown>(
  items: readonly I[],
  first: PipelineStage<I, I, A>,
  second: PipelineStage<A, I, B>,
  third: PipelineStage<B, I, C>,
): Promise<(Awaited<C> | null)[]>;
/** Takes each item through any number of stages. */
declare function pipeline<I = Unchecked>(
  items: readonly I[],
  ...stages: PipelineStage<Unchecked, I, unknown>[]
): Promise<Unchecked[]>;

/** Runs a saved workflow or a script file as a child, and gives its result. A child cannot call this. */
declare function workflow(target: string | { scriptPath: string }, args?: unknown): Promise<Unchecked>;

/** The options of `checkpoint()`. */
interface CheckpointOptions {
  /** The kind of answer. The default is `select` when there are `choices`, and otherwise `confirm`. */
  kind?: "confirm" | "input" | "select";
  /** The answers to select from. */
  choices?: readonly unknown[];
  /** The answer when nobody is there to ask or time runs out. Without one, a headless run pauses. */
  default?: unknown;
  /** `"abort"` throws when nobody is there to ask. */
  headless?: "default" | "abort";
  /** How long to wait for an answer, in milliseconds. */
  timeoutMs?: number;
}

/** Asks a person, and gives the answer: a boolean, a choice or their input. Other calls go on meanwhile. */
declare function checkpoint(prompt: string, options?: CheckpointOptions): Promise<Unchecked>;

/** The options of `phase()`. */
interface PhaseOptions {
  /** The tokens that the run may spend from here on before this phase's calls are refused. */
  budget?: number;
}

/** Puts the calls that follow in this phase. */
declare function phase(title: string | number, options?: PhaseOptions): void;

/** Writes a line to the run's log, with objects as JSON. */
declare function log(...values: unknown[]): void;

/** The run's arguments: any JSON value, or `undefined`. Plain words are a string, and `key=value` gives strings. */
declare const args: Unchecked;

/** The run's folder. */
declare const cwd: string;

/** The run's output budget if it has one, and otherwise its token budget. */
declare const budget: {
  /** The budget in tokens, or `null` if there is none. */
  readonly total: number | null;
  /** The tokens spent as of the latest outcome. */
  spent(): number;
  /** The tokens left, or `Infinity` without a budget. */
  remaining(): number;
};

/** The options of `verify()`. */
interface VerifyOptions {
  /** How many agents try to refute the item. The default is 2. */
  reviewers?: number;
  /** The share of the votes received that it needs. The default is 0.5. */
  threshold?: number;
  /** An angle to examine it from, or a list that the reviewers take in turn. */
  lens?: string | string[];
}

/** One reviewer's answer. */
interface VerifyVote {
  /** Whether the item withstood this reviewer. */
  real: boolean;
  /** The evidence that decided it. */
  reason?: string;
}

/** What `verify()` gives. */
interface VerifyResult {
  /** Whether enough votes were in favour. It is also false when nobody voted, so check `total`. */
  real: boolean;
  /** The votes in favour. */
  realCount: number;
  /** The votes received. Reviewers that failed are not counted. */
  total: number;
  /** Each vote received. */
  votes: VerifyVote[];
}

/** Has reviewers try to refute a claim, and counts their votes. */
declare function verify(item: unknown, options?: VerifyOptions): Promise<VerifyResult>;

/** The options of `judgePanel()`. */
interface JudgeOptions {
  /** How many agents score each attempt. The default is 3. */
  judges?: number;
  /** What makes an attempt good. Judges see only this and the attempt, so state the task in it. */
  rubric?: string;
}

/** One judge's answer. */
interface Judgment {
  /** From 0 to 1. */
  score: number;
  /** What decided the score. */
  reason?: string;
}

/** What `judgePanel()` gives. */
interface JudgeResult<T> {
  /** The winner's place among the attempts. */
  index: number;
  /** The first attempt with the best mean score. */
  attempt: T;
  /** Its mean score. */
  score: number;
  /** The judgments that it received. */
  judgments: Judgment[];
}

/** Has judges score each attempt, and gives the best, or `undefined` if nothing was judged. */
declare function judgePanel<T>(attempts: readonly T[], options?: JudgeOptions): Promise<JudgeResult<T> | undefined>;

/** What `completenessCheck()` gives. */
interface Completeness {
  /** Whether the results cover the whole task. */
  complete: boolean;
  /** Each gap, worded as a task. */
  missing?: string[];
}

/** Has one agent look for what the results leave out of the task. Gives `null` if it failed. */
declare function completenessCheck(task: unknown, results: unknown): Promise<Completeness | null>;

/** The options of `loopUntilDry()`. */
interface LoopOptions<T> {
  /** Gives one round's items. Anything but an array counts as an empty round. */
  round: (index: number) => readonly T[] | null | undefined | Promise<readonly T[] | null | undefined>;
  /** What makes two items the same. The default is `JSON.stringify`. */
  key?: (item: T) => unknown;
  /** How many rounds in a row must find nothing new. The default is 2. */
  consecutiveEmpty?: number;
  /** The most rounds to run. The default is 50. */
  maxRounds?: number;
}

/** Runs rounds until they find nothing new or a cap or budget is reached, and gives each item once. */
declare function loopUntilDry<T = Unchecked>(options: LoopOptions<T>): Promise<T[]>;

/** The options of `retry()`. */
interface RetryOptions<T> {
  /** The most calls to make. The default is 3. */
  attempts?: number;
  /** Whether a result will do. Without it the first result stands. */
  until?: (result: T) => unknown;
}

/** Calls a function until its result will do, and gives the last result. A throw is not retried. */
declare function retry<T>(thunk: (index: number) => T | Promise<T>, options?: RetryOptions<T>): Promise<T>;

/** What the validator of `gate()` gives. */
interface GateVerdict {
  /** Whether the value passes. */
  ok: boolean;
  /** What the next attempt is told. */
  feedback?: unknown;
}

/** The options of `gate()`. */
interface GateOptions {
  /** The most attempts to make. The default is 3. */
  attempts?: number;
}

/** What `gate()` gives. */
interface GateResult<T> {
  /** Whether an attempt passed. */
  ok: boolean;
  /** The last attempt's value. */
  value: T;
  /** How many attempts were made. */
  attempts: number;
}

/** Calls a function until a validator passes its value, handing each attempt the feedback on the last. */
declare function gate<T>(
  thunk: (feedback: Unchecked, index: number) => T | Promise<T>,
  validator: (value: T) => GateVerdict | null | undefined | Promise<GateVerdict | null | undefined>,
  options?: GateOptions,
): Promise<GateResult<T>>;

/** What Convoke throws. */
interface WorkflowError extends Error {
  /** The kind of failure, such as `SCHEMA_NONCOMPLIANCE` or `TOKEN_BUDGET_EXHAUSTED`. */
  code: string;
  /** Always false: a recoverable failure gives `null` instead of throwing. */
  recoverable: boolean;
  /** The label of the call that failed, if it had one. */
  agentLabel?: string;
}

/** Writes to the run's log. */
declare const console: {
  /** The same as `log()`. */
  log(...values: unknown[]): void;
  /** The same as `log()`. */
  info(...values: unknown[]): void;
  /** The same as `log()`. */
  debug(...values: unknown[]): void;
  /** Logs a line that starts with `[warn]`. */
  warn(...values: unknown[]): void;
  /** Logs a line that starts with `[error]`. */
  error(...values: unknown[]): void;
};

/** The little of Node's `process` that a script has. */
declare const process: {
  /** The run's folder. */
  cwd(): string;
  /** Always empty. Pass settings in `args`. */
  readonly env: Readonly<Record<string, undefined>>;
};

/** Decodes Base64 to a string of bytes. */
declare function atob(encoded: string): string;

/** Encodes a string of bytes as Base64. */
declare function btoa(bytes: string): string;

/** Calls a function once the running code has yielded. */
declare function queueMicrotask(callback: () => void): void;

/** Copies plain data, dates, regular expressions, maps, sets, errors and typed arrays. */
declare function structuredClone<T>(value: T): T;

/** A parsed URL. */
declare class URL {
  /** Parses a URL, and throws if it is invalid. */
  constructor(url: string | URL, base?: string | URL);
  /** Whether the URL is valid. */
  static canParse(url: string | URL, base?: string | URL): boolean;
  /** Parses a URL, or gives `null` if it is invalid. */
  static parse(url: string | URL, base?: string | URL): URL | null;
  /** The whole URL. */
  href: string;
  /** The scheme, host and port. */
  readonly origin: string;
  /** The scheme, with its colon. */
  protocol: string;
  /** The user's name. */
  username: string;
  /** The user's password. */
  password: string;
  /** The host name and any port. */
  host: string;
  /** The host name alone. */
  hostname: string;
  /** The port, or "" for the scheme's default. */
  port: string;
  /** The path. */
  pathname: string;
  /** The query, with its question mark. */
  search: string;
  /** The query's parameters. Changing them changes the URL. */
  readonly searchParams: URLSearchParams;
  /** The fragment, with its hash sign. */
  hash: string;
  /** The whole URL. */
  toJSON(): string;
}

/** The parameters of a query string. */
declare class URLSearchParams {
  /** Reads a query string, a list of pairs or an object. */
  constructor(init?: string | Iterable<readonly string[]> | Record<string, string>);
  /** How many pairs there are. */
  readonly size: number;
  /** Adds a pair. */
  append(name: string, value: string): void;
  /** Removes the pairs with this name, and this value if one is given. */
  delete(name: string, value?: string): void;
  /** The first value with this name. */
  get(name: string): string | null;
  /** Every value with this name. */
  getAll(name: string): string[];
  /** Whether a pair has this name, and this value if one is given. */
  has(name: string, value?: string): boolean;
  /** Replaces the pairs with this name by one. */
  set(name: string, value: string): void;
  /** Orders the pairs by name. */
  sort(): void;
  /** Calls a function for each pair. */
  forEach(callback: (value: string, name: string, params: URLSearchParams) => void): void;
  /** The names. */
  keys(): IterableIterator<string>;
  /** The values. */
  values(): IterableIterator<string>;
  /** The pairs. */
  entries(): IterableIterator<[string, string]>;
  /** The pairs. */
  [Symbol.iterator](): IterableIterator<[string, string]>;
}
