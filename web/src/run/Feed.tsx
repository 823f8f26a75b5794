import { Flag, Info, type LucideIcon, Play, RotateCw, SquareTerminal, X } from "lucide-react";
import { useMemo } from "react";
import type { Api } from "../api/client";
import { Search } from "../ui/controls";
import { Empty, type Tone } from "../ui/feedback";
import { clock, matcher } from "../ui/format";
import { useParam } from "../ui/hooks";
import { agentLook, type Look, Status } from "../ui/status";
import { Verbatim } from "../ui/text";
import { VirtualList } from "../ui/VirtualList";
import { AgentName } from "./links";
import type { Agent, RunState } from "./model";

interface Line {
  at: number;
  look: Look;
  text?: string | null;
  agent?: Agent;
}

const look = (label: string, tone: Tone, icon: LucideIcon): Look => ({ label, tone, icon });
const LOOKS = {
  log: look("Log", "grey", SquareTerminal),
  notice: look("Notice", "amber", Info),
  phase: look("Phase", "violet", Flag),
  failure: look("Failure", "red", X),
  started: look("Started", "blue", Play),
  retried: look("Retried", "amber", RotateCw),
};

const lineOf = ({ at, type, text }: Api["FeedItem"]): Line => ({ at, look: LOOKS[type], text });

export function Logs({ feed }: RunState) {
  const lines = useMemo(() => feed.filter(({ type }) => type !== "phase").map(lineOf), [feed]);
  return <Lines what="logs" lines={lines} />;
}

export function Events({ run: { startedAt: origin }, agents, feed }: RunState) {
  const lines = useMemo(() => {
    const all = feed.map(lineOf);
    for (const agent of agents) {
      const { startedAt, endedAt, spans, reusedFrom, status, error } = agent;
      if (startedAt != null && !reusedFrom) all.push({ at: origin + startedAt, look: LOOKS.started, agent });
      for (const { kind, from, to, why } of spans ?? []) {
        if (kind === "retried") all.push({ at: origin + (to ?? from), look: LOOKS.retried, text: why, agent });
      }
      if (endedAt != null)
        all.push({
          at: origin + endedAt,
          look: agentLook(agent),
          text: status === "done" ? null : error?.message,
          agent,
        });
    }
    return all.sort((a, b) => a.at - b.at);
  }, [origin, agents, feed]);
  return <Lines what="events" lines={lines} />;
}

function Lines({ what, lines }: { what: string; lines: Line[] }) {
  const [query, setQuery] = useParam("q");
  const matches = matcher(query);
  const shown = lines.filter((line) => matches(line.look.label, line.text, line.agent?.label));
  return (
    <>
      <div className="toolbar">
        <Search label={`Search ${what}`} value={query} onChange={setQuery} />
      </div>
      {shown.length === 0 ? (
        <Empty title={lines.length > 0 ? "Nothing matches" : `No ${what}`} />
      ) : (
        <VirtualList label={what} items={shown} height={26} flowing>
          {({ at, look, text, agent }) => (
            <div className="feed-line">
              <time className="muted mono">{clock(at)}</time>
              <Status look={look} />
              <div>
                {agent && <AgentName {...agent} />}
                {text && <Verbatim text={text} />}
              </div>
            </div>
          )}
        </VirtualList>
      )}
    </>
  );
}
