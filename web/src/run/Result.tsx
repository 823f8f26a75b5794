import { useState } from "react";
import type { Api } from "../api/client";
import { Choices, CopyButton } from "../ui/controls";
import { Pending } from "../ui/feedback";
import { plural } from "../ui/format";
import { Portion, Value, Verbatim } from "../ui/text";
import { AgentName, Place } from "./links";
import { isOver, type Run, type RunState, useReport } from "./model";

const FORMS = [
  { value: "text", label: "Text" },
  { value: "json", label: "JSON" },
];

export function Result({ run }: RunState) {
  const { data: report, error } = useReport(run, run.failureCount);
  if (!report) return <Pending error={error} />;
  return (
    <div className="scroll padded">
      <div className="stack sections reading">
        {report.failures.length > 0 && <Failures run={run} failures={report.failures} />}
        {report.status === "completed" ? (
          <Answer title="Result" value={report.result} />
        ) : (
          <p className="muted">
            {isOver(run)
              ? "The run ended before its script returned a result."
              : "The result appears here once the script has returned."}
          </p>
        )}
      </div>
    </div>
  );
}

export function Answer({ title, value }: { title: string; value: unknown }) {
  const [form, setForm] = useState("text");
  const json = () => JSON.stringify(value ?? null, null, 2);
  return (
    <section className="stack titled" aria-label={title}>
      <div className="row">
        <h2 className="grow">{title}</h2>
        <Choices label="Form" options={FORMS} value={form} onChange={setForm} />
        <CopyButton
          what={`the ${title.toLowerCase()}`}
          text={() => (form === "text" && typeof value === "string" ? value : json())}
        />
      </div>
      {form === "text" ? <Value value={value} /> : <Verbatim text={json()} />}
    </section>
  );
}

function Failures({ run, failures }: { run: Run; failures: Api["FailedCall"][] }) {
  return (
    <section className="stack titled">
      <h2>{plural(failures.length, "failure")}</h2>
      <Portion size={failures.length} first={5} unit="failures">
        {(shown) => (
          <div className="card">
            {[...failures.slice(0, shown).entries()].map(([index, { agent, label, code, message, location }]) => (
              <div key={index} className="failure">
                <div className="row wrap">
                  <AgentName agent={agent} label={label} />
                  <span className="toned mono" data-tone="red">
                    {code}
                  </span>
                  <Place run={run} location={location} />
                </div>
                <Verbatim text={message ?? ""} />
              </div>
            ))}
          </div>
        )}
      </Portion>
    </section>
  );
}
