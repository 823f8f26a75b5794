// A command for each saved workflow.

import type { AutocompleteProviderFactory, ExtensionAPI, ExtensionContext } from "@oh-my-pi/pi-coding-agent";
import manifest from "../manifest.json" with { type: "json" };
import type { SlashCommand } from "../protocol.ts";
import type { Adapter } from "./adapter.ts";

type Provider = Parameters<AutocompleteProviderFactory>[0];
type Suggestions = Awaited<ReturnType<Provider["getSuggestions"]>>;

const FRESH_MS = 2_000;

export class Commands {
  readonly #adapter: Adapter;
  readonly #pi: ExtensionAPI;
  readonly #register: (command: SlashCommand) => void;
  readonly #registered = new Set(manifest.commands.map(({ name }) => name));
  /** Those that came after omp had drawn up its list of completions. */
  #late: SlashCommand[] = [];
  #completes = false;
  #refreshedAt = 0;

  constructor(adapter: Adapter, pi: ExtensionAPI, register: (command: SlashCommand) => void) {
    this.#pi = pi;
    this.#adapter = adapter;
    this.#register = register;
  }

  async refresh(ctx: ExtensionContext): Promise<void> {
    await this.#adapter.quietly(ctx, () => this.#add(ctx, false));
    this.#refreshedAt = Date.now();
  }

  /** For the commands on omp's command line. */
  async provide(ctx: ExtensionContext, names: string[]): Promise<void> {
    try {
      for (const withTeam of [false, true]) {
        const known = this.#known();
        if (names.some((name) => !known.has(name))) await this.#add(ctx, withTeam);
      }
    } catch (error) {
      this.#adapter.show(ctx, (error as Error).message, "error");
    }
  }

  /** By another plugin or by omp, which passes over a command that has the name of one of its own. */
  isTaken(name: string): boolean {
    return !(this.#registered.has(name) && this.#known().has(name));
  }

  #known(): Set<string> {
    return new Set(this.#pi.getCommands().map(({ name }) => name));
  }

  async #add(ctx: ExtensionContext, withTeam: boolean): Promise<void> {
    const commands = await this.#adapter.call(ctx, "workflows", { withTeam }, { isUnasked: !withTeam });
    const isNew = ({ name }: SlashCommand) => this.#late.every((late) => late.name !== name);
    this.update(ctx, [...this.#late, ...commands.filter(isNew)]);
  }

  update(ctx: ExtensionContext, commands: SlashCommand[]): void {
    const known = this.#known();
    const isFree = (name: string) => this.#registered.has(name) || !known.has(name);
    this.#late = commands.filter(({ name }) => isFree(name) && manifest.commands.every((own) => own.name !== name));
    for (const command of this.#late) {
      this.#registered.add(command.name);
      this.#register(command);
    }
    if (this.#completes || ctx.mode !== "tui") return;
    this.#completes = true;
    ctx.ui.addAutocompleteProvider((base) => this.#around(ctx, base));
  }

  /** Without this, Enter on a late command's name would take omp's nearest match in its place. */
  #around(ctx: ExtensionContext, base: Provider): Provider {
    const own: Partial<Provider> = {
      getSuggestions: async (lines, line, column, signal) => {
        const typed = line === 0 ? (lines[0] ?? "").slice(0, column) : "";
        // A workflow may have been saved from outside since the last look.
        if (/^\s*\/\S*$/.test(typed) && Date.now() - this.#refreshedAt > FRESH_MS) await this.refresh(ctx);
        return this.#merge(typed, await base.getSuggestions(lines, line, column, signal));
      },
      trySyncSlashCompletion: (typed) => this.#merge(typed, base.trySyncSlashCompletion?.(typed) ?? null),
    };
    return new Proxy(base, {
      get: (_, key) => {
        const member = Reflect.get(own, key) ?? Reflect.get(base, key);
        return typeof member === "function" ? member.bind(base) : member;
      },
    });
  }

  #merge(prefix: string, found: Suggestions): Suggestions {
    const typed = /^\s*\/([^\s/]+)$/.exec(prefix)?.[1];
    const fitting = this.#late.filter(({ name }) => typed && name.startsWith(typed));
    if (!fitting.length) return found;
    const theirs = found?.prefix === prefix ? found.items : [];
    const ours = fitting
      .filter(({ name }) => theirs.every(({ value }) => value !== name))
      .map(({ name, description }) => ({ value: name, label: name, description }));
    const rank = ({ value }: { value: string }) => (value === typed ? 0 : value.startsWith(typed ?? "") ? 1 : 2);
    return { prefix, items: [...theirs, ...ours].sort((one, other) => rank(one) - rank(other)) };
  }
}
