// The part of DeepSeek Harness that the plugin uses. DSH is not a dependency, so nothing of it is imported.

export interface ModelChoice {
  provider: string;
  model: string;
  reasoningEffort?: string;
}

export interface Session {
  id: string;
  header: { cwd?: string; parentSession?: string; origin?: "subagent" };
  requestHeader(): { config: ModelChoice } | undefined;
}

export interface Agent {
  id: string;
  session: Session;
  ctx: Context;
}

export interface Message {
  id: string;
  role: "user";
  content: { type: string; text?: string }[];
  source: { kind: string; plugin?: string };
}

export interface JobOutcome {
  status: "completed" | "killed" | "failed";
  detail?: string;
  output: string;
}

interface Tool {
  name: string;
  description: string;
  parameters: object;
  output: { schema: object; render(args: unknown, value: { text: string }): Message["content"] };
  execute(args: Record<string, unknown>, exec: { signal: AbortSignal }): Promise<object>;
}

export interface CommandResult {
  kind: "success" | "error";
  text: string;
}

interface Command {
  name: string;
  description: string;
  input: { hint: string };
  handler(invocation: { agent: Agent; rawInput: string }): Promise<CommandResult>;
}

interface ModelInfo {
  context?: { contextWindow: number };
  reasoning?: { efforts: { id: string }[]; defaultEffort?: string };
}

type With<Before extends unknown[], T> = (...args: [...Before, next: () => Promise<T>]) => Promise<T>;

interface Events {
  "agent/created"(event: { agent: Agent }): void;
  "agent/disposed"(event: { agent: Agent }): void;
  "agent/inbox/claimed"(event: { agent: Agent; message: Message; turn: number }): void;
  "agent/pre-step": With<[{ agent: Agent }], { kind: "reject" } | { kind: "enter"; messages: Message[] }>;
  "agent/request": With<[{ agent: Agent }], ModelChoice>;
  "system-prompt/assemble": With<[unknown, { agent?: Agent }], { sections: { name: string; text: string }[] }>;
  "session/event"(
    session: Session,
    event: { type: string; data: { usage?: { outputTokens: number }; interrupted?: true; error?: string } },
  ): void;
}

/** Those that a profile may lack. */
interface Services {
  credentials: { resolve(name: string): Promise<{ value: string } | undefined> };
  jobs: {
    start(job: {
      kind: string;
      label: string;
      owner: Agent;
      run(): { cancel(reason?: string): void; done: Promise<JobOutcome> };
    }): string;
  };
  sandboxPolicy: { resolve(request: { session: Session }): { mode: string } };
  settings: { get(namespace: string): unknown };
  tools: { register(tool: Tool): () => void };
}

export interface Context {
  agents: { list(): Agent[]; get(id: string): Agent | undefined };
  commands: { register(command: Command): void };
  llm: {
    listModels(provider: string): Promise<{ id: string }[]>;
    resolveModelInfo(provider: string, model: string): Promise<ModelInfo>;
  };
  logger: { info(text: string): void; warn(text: string): void };
  get<Name extends keyof Services>(name: Name): Services[Name] | undefined;
  on<Name extends keyof Events>(name: Name, listener: Events[Name], options?: { prepend: boolean }): void;
  effect(begin: () => () => void): void;
}
