// A command for each saved workflow.

import type { AutocompleteProviderFactory, ExtensionContext } from "@oh-my-pi/pi-coding-agent";
import manifest from "../manifest.json" with { type: "json" };
import type { SlashCommand } from "../protocol.ts";
import type { Adapter } from "./adapter.ts";

type Provider = Parameters<AutocompleteProviderFactory>[0];
type Suggestions = Awaited<ReturnType<Provider["getSuggestions"]>>;

const FRESH_MS = 2_000;

export class Commands {
  readonly #adapter: Adapter;
  readonly #register: (command: SlashCommand) => void;
  /** Those that came after omp had drawn up its list of completions. */
  #late: SlashCommand[] = [];
  #completes = false;
  #refreshedAt = 0;

  constructor(adapter: Adapter, register: (command: SlashCommand) => void) {
    this.#adapter = adapter;
    this.#register = register;
  }

  async refresh(ctx: ExtensionContext): Promise<void> {
    const listed = () => this.#adapter.call(ctx, "workflows", {}, { signal: AbortSignal.timeout(1_000) });
    const commands = (await this.#adapter.quietly(ctx, listed)) ?? [];
    this.#refreshedAt = Date.now();
    const isNew = ({ name }: SlashCommand) => this.#late.every((late) => late.name !== name);
    this.update(ctx, [...this.#late, ...commands.filter(isNew)]);
  }

  update(ctx: ExtensionContext, commands: SlashCommand[]): void {
    this.#late = commands.filter(({ name }) => manifest.commands.every((own) => own.name !== name));
    for (const command of this.#late) this.#register(command);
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
