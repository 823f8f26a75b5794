// What `convoke bridge` takes and gives. cli/src/commands/bridge/protocol.rs is the other end.

export type Manner = "delivered" | "jobs" | "foreground";
type In = { conversation: { id: string; manner: Manner } };

export interface Reply {
  text: string;
  details: Record<string, unknown>;
  isError: boolean;
}

export interface SlashCommand {
  name: string;
  description: string;
  words: string[];
}

export type Heard = { type: string } & Record<string, unknown>;

export interface Answer {
  section: string | null;
  reminder: string | null;
  effort: string | null;
  notice: string | null;
  isError: boolean;
  status: string | null;
  save: unknown;
}

export type Next =
  { text: string } | { failure: string } | { hear: { event: Heard; prompt: string | null } } | { navigate: object };

/** Each method's parameters and result. */
export interface Methods {
  open: [In & { receipts: string[] }, null];
  tool: [In & { name: string; arguments: unknown }, Reply];
  command: [In & { name: string; args: string }, Next];
  hear: [In & { saved: unknown; event: Heard }, Answer];
  rehearse: Methods["hear"];
  succeed: [In & { saved: unknown; earlier: string }, string | null];
  settle: [In & { runId: string }, Reply];
  workflows: [{ withTeam: boolean }, SlashCommand[]];
  resize: [{ width: number }, null];
  navigate: [In, null];
  steer: [{ size: [number, number] } | { keys: string }, null];
}

export interface Delivery {
  conversation: string;
  receipt: string;
  text: string;
  details: Record<string, unknown>;
  wake: boolean;
}

export type Event =
  | { event: "notice"; level: "info" | "warning"; text: string }
  | ({ event: "deliver" } & Delivery)
  | { event: "commands"; commands: SlashCommand[] }
  | { event: "status"; key: string; text: string | null }
  | { event: "panel"; lines: string[] }
  | { event: "screen"; lines: string[] };

export type Ask =
  | { kind: "select"; title: string; options: string[] }
  | { kind: "input"; title: string; placeholder: string }
  | { kind: "taken"; name: string }
  | { kind: "models"; keys: boolean; conversation: string | null };

export interface Manifest {
  protocol: number;
  tools: Record<"delivered" | "jobs", { name: string; title: string; description: string; parameters: object }[]>;
  commands: SlashCommand[];
}
