import "./run.css";
import { type ReactNode, Suspense, use } from "react";
import { Link, useLocation } from "wouter";
import { AgentDrawer } from "../agent/AgentDrawer";
import { Refusal } from "../api/client";
import { useStream } from "../api/stream";
import { Reconnecting } from "../shell/Reconnecting";
import { Shortcut } from "../ui/controls";
import { Boundary, Empty, Pending } from "../ui/feedback";
import { count } from "../ui/format";
import { useParam, useTitle } from "../ui/hooks";
import { Split } from "../ui/Split";
import { AgentTable } from "./AgentTable";
import { Changes } from "./Changes";
import { Cost } from "./Cost";
import { Events, Logs } from "./Feed";
import { foldRun, type RunState, useKeptWork } from "./model";
import { Result } from "./Result";
import { RunHeader } from "./RunHeader";
import { Script } from "./Script";
import { Timeline } from "./Timeline";

interface View {
  path: string;
  label: string;
  Content: (state: RunState) => ReactNode;
}

let graphCode: Promise<typeof import("../graph/RunGraph")> | undefined;

/** Without a state it only fetches its code, which can then arrive while the run does. */
function Graph({ state }: { state?: RunState }) {
  graphCode ??= import("../graph/RunGraph");
  const { RunGraph } = use(graphCode);
  return state && <RunGraph {...state} />;
}

const VIEWS: View[] = [
  { path: "", label: "Graph", Content: (state) => <Graph state={state} /> },
  { path: "timeline", label: "Timeline", Content: Timeline },
  { path: "agents", label: "Agents", Content: AgentTable },
  { path: "result", label: "Result", Content: Result },
  { path: "changes", label: "Changes", Content: Changes },
  { path: "cost", label: "Cost", Content: Cost },
  { path: "logs", label: "Logs", Content: Logs },
  { path: "events", label: "Events", Content: Events },
  { path: "script", label: "Script", Content: Script },
];

export function RunPage({ id, view = "" }: { id: string; view?: string }) {
  const { state, error, reconnecting } = useStream(`/api/streams/runs/${encodeURIComponent(id)}`, foldRun);
  const [agent] = useParam("agent");

  useTitle(state?.run.name ?? id);

  const banner = reconnecting && <Reconnecting />;
  if (!state || error) {
    return (
      <>
        {banner}
        {error instanceof Refusal && error.status === 404 ? <NoSuchRun id={id} /> : <Pending error={error} />}
        <Suspense>{view === "" && <Graph />}</Suspense>
      </>
    );
  }

  const Content = VIEWS.find(({ path }) => path === view)?.Content;
  const page = (
    <div className="fill">
      <RunHeader {...state} />
      <Tabs state={state} view={view} />
      <div className="fill sheet">
        <Boundary key={view}>{Content ? <Content {...state} /> : <Empty title="There is no such view" />}</Boundary>
      </div>
    </div>
  );
  return (
    <>
      {banner}
      <Split id="run" share={38} first={page} second={agent && <AgentDrawer number={Number(agent)} {...state} />} />
    </>
  );
}

function NoSuchRun({ id }: { id: string }) {
  return (
    <Empty title="There is no such run">
      <p role="alert">
        <code>{id}</code> has been deleted, or was never on this server.
      </p>
      <Link className="link" href="/">
        See the runs
      </Link>
    </Empty>
  );
}

function Tabs({ state, view }: { state: RunState; view: string }) {
  const [agent] = useParam("agent");
  const [, navigate] = useLocation();
  const sizes: Record<string, number | undefined> = {
    agents: state.agents.length,
    changes: useKeptWork(state).kept?.length,
    logs: state.feed.filter(({ type }) => type !== "phase").length,
  };
  return (
    <nav className="tabs" aria-label="Views">
      {VIEWS.map(({ path, label }, index) => {
        const href = `/runs/${state.run.runId}${path && `/${path}`}${agent && `?agent=${encodeURIComponent(agent)}`}`;
        const size = sizes[path];
        return (
          <Link key={path} href={href} aria-current={path === view ? "page" : undefined}>
            {label} {!!size && <span className="count">{count(size)}</span>}
            <Shortcut keys={String(index + 1)} action={() => navigate(href)} />
          </Link>
        );
      })}
    </nav>
  );
}
