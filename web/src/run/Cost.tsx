import type { Api } from "../api/client";
import { Fact, Meter, Notice } from "../ui/feedback";
import { count, dollars, tokens } from "../ui/format";
import { spentDollars, spentTokens } from "../ui/status";
import { Table } from "../ui/Table";
import { byPhase, type RunState } from "./model";

interface Spender {
  name: string;
  calls: number;
  usage: Api["Usage"];
}

export function Cost({ run }: RunState) {
  const phases = byPhase(run, []);
  const budgets = [
    { name: "Cost", budget: run.budgets.cost, format: dollars },
    { name: "Tokens", budget: run.budgets.tokens, format: tokens },
    { name: "Output tokens", budget: run.budgets.output, format: tokens },
    ...phases.map(({ title, budget }) => ({ name: `Tokens in ${title}`, budget, format: tokens })),
  ].flatMap(({ budget, ...rest }) => (budget ? { ...rest, ...budget } : []));

  const measure = ({ cost, total }: Api["Usage"]) => (run.usage.cost ? (cost ?? 0) : total);
  const breakdown = (by: string, rows: Spender[]) => (
    <Table
      title={`By ${by}`}
      rows={rows}
      id={(row) => row.name}
      empty="Nothing has been spent."
      columns={{
        [by]: (row) => row.name,
        [run.usage.cost ? "share of cost" : "share of tokens"]: (row) => (
          <Meter total={measure(run.usage)} parts={{ blue: measure(row.usage) }} />
        ),
      }}
      figures={{
        agents: (row) => count(row.calls),
        input: (row) => tokens(row.usage.input),
        output: (row) => tokens(row.usage.output),
        "cache read": (row) => tokens(row.usage.cacheRead),
        "cache write": (row) => tokens(row.usage.cacheWrite),
        cost: (row) => <strong>{spentDollars(row.usage)}</strong>,
      }}
    />
  );

  return (
    <section className="scroll padded stack sections cost" aria-label="Cost">
      {run.saved.total > 0 && (
        <dl className="facts">
          <Fact name="Saved by reuse">
            {spentDollars(run.saved)} <small>{spentTokens(run.saved)} tokens</small>
          </Fact>
        </dl>
      )}
      {run.dryRun && <Notice tone="grey">A dry run asks no model, so it spends nothing.</Notice>}
      {run.usage.cost == null && (
        <Notice tone="grey">A model of this run has no known price, so its cost is unknown.</Notice>
      )}
      {run.usage.unreported && (
        <Notice tone="amber">
          A provider did not report the usage of some requests, so these figures are too low.
        </Notice>
      )}
      <Table
        title="Budgets"
        rows={budgets}
        id={(row) => row.name}
        empty="This run has no budget."
        columns={{
          budget: (row) => row.name,
          used: ({ spent, limit }) => (
            <Meter total={limit} parts={{ [spent >= limit ? "red" : spent > 0.8 * limit ? "amber" : "blue"]: spent }} />
          ),
        }}
        figures={{
          spent: ({ spent, format }) => format(spent),
          limit: ({ limit, format }) => format(limit),
          left: ({ spent, limit, format }) => <strong>{format(Math.max(0, limit - spent))}</strong>,
        }}
      />
      {breakdown(
        "phase",
        phases.map(({ title, counts, usage }) => ({ name: title, calls: counts.total, usage })),
      )}
      {breakdown(
        "model",
        Object.entries(run.models).map(([model, tally]) => ({ name: model || "No model", ...tally })),
      )}
    </section>
  );
}
