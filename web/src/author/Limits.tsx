import type { Api } from "../api/client";
import { Field } from "../ui/controls";

const LIMITS = {
  concurrency: { label: "Agents at once", min: 1 },
  maxAgents: { label: "Agent limit", min: 1 },
  agentRetries: { label: "Retries", min: 0, max: 3 },
  tokenBudget: { label: "Token budget", min: 1 },
  maxCost: { label: "Cost limit, $", min: 0, step: "any" },
};

export type Limits = Pick<Api["StartRequest"], keyof typeof LIMITS>;

interface Props {
  limits: Limits;
  onChange: (limits: Limits) => void;
  /** What an empty field means. */
  placeholder: string;
}

export function LimitFields({ limits, onChange, placeholder }: Props) {
  return (Object.keys(LIMITS) as (keyof Limits)[]).map((name) => (
    <Field
      key={name}
      type="number"
      placeholder={placeholder}
      defaultValue={limits[name] ?? ""}
      onChange={({ target }) => onChange({ ...limits, [name]: target.value ? target.valueAsNumber : undefined })}
      {...LIMITS[name]}
    />
  ));
}
