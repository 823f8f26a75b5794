// A command for each saved workflow.

import type { AutocompleteProviderFactory, ExtensionContext } from "@oh-my-pi/pi-coding-agent";
import manifest from "../manifest.json" with { type: "json" };
import type { SlashCommand } from "../protocol.ts";
import type { Adapter } from "./adapter.ts";

type Provider = Parameters<AutocompleteProviderFactory>[0];
type Suggestions = Awaited<ReturnType<Provider["getSuggestions"]>>;

export class Commands {
  readonly #adapter: Adapter;
  readonly #register: (command: SlashCommand) => void;
  /** Those that came after omp had drawn up its list of completions. */
  #late: SlashCommand[] = [];
  #completes = false;

  constructor(adapter: Adapter, register: (command: SlashCommand) => void) {
    this.#adapter = adapter;
    this.#register = register;
  }

  async refresh(ctx: ExtensionContext): Promise<void> {
    const listed = () => this.#adapter.call(ctx, "workflows", {}, { signal: AbortSignal.timeout(1_000) });
    const commands = (await this.#adapter.quietly(ctx, listed)) ?? [];
    const isNew = ({ name }: SlashCommand) => this.#late.every((late) => late.name !== name);
    this.update(ctx, [...this.#late, ...commands.filter(isNew)]);
  }

  update(ctx: ExtensionContext, commands: SlashCommand[]): void {
    this.#late = commands.filter(({ name }) => manifest.commands.every((own) => own.name !== name));
    for (const command of this.#late) this.#register(command);
    if (this.#completes || !this.#late.length || ctx.mode !== "tui") return;
    this.#completes = true;
    ctx.ui.addAutocompleteProvider((base) => this.#around(base));
  }

  /** Without this, Enter on a late command's name would take omp's nearest match in its place. */
  #around(base: Provider): Provider {
    const own: Partial<Provider> = {
      getSuggestions: async (lines, line, column, signal) => {
        const found = await base.getSuggestions(lines, line, column, signal);
        return line === 0 ? this.#merge((lines[0] ?? "").slice(0, column), found) : found;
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
