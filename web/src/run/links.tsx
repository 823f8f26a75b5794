import type { ComponentProps } from "react";
import { Link, useLocation, useSearchParams } from "wouter";
import type { Run } from "./model";

/** The address of this view with an agent's drawer open. */
export function useAgentHref() {
  const [path] = useLocation();
  const [params] = useSearchParams();
  return (agent: number) => `${path}?${new URLSearchParams({ ...Object.fromEntries(params), agent: String(agent) })}`;
}

export function AgentLink({ agent, ...rest }: { agent: number } & Omit<ComponentProps<"a">, "href">) {
  const href = useAgentHref();
  const [params] = useSearchParams();
  return <Link href={href(agent)} aria-current={params.get("agent") === String(agent) || undefined} {...rest} />;
}

/** A label, as a link if it is an agent's. */
export function AgentName({ agent, label }: { agent?: number | null; label: string }) {
  if (!agent) return <strong>{label}</strong>;
  return (
    <AgentLink agent={agent} className="link">
      {label}
    </AgentLink>
  );
}

/** A `file:line:column`, as a link if it is in the run's own script. */
export function Place({ run, location }: { run: Run; location?: string | null }) {
  if (!location?.startsWith(`${run.scriptPath}:`)) return <span className="muted mono">{location}</span>;
  const line = Number.parseInt(location.slice(run.scriptPath.length + 1), 10);
  return (
    <Link className="link" href={`/runs/${run.runId}/script?line=${line}`}>
      line {line}
    </Link>
  );
}
