import { useQuery } from "@tanstack/react-query";
import { Check, Hourglass, LogOut } from "lucide-react";
import { useState } from "react";
import { type Api, api, body, done, Refusal, useServer } from "../api/client";
import { Reconnecting } from "../shell/Reconnecting";
import { Button } from "../ui/controls";
import { Dialog } from "../ui/Dialog";
import { Fact, Meter, Pending } from "../ui/feedback";
import { ago, count, duration } from "../ui/format";
import { useTitle } from "../ui/hooks";
import { Status } from "../ui/status";
import { Table } from "../ui/Table";

type Worker = Api["Worker"];

const READY = { label: "Ready", tone: "green", icon: Check } as const;
const UNHINDERED = { ...READY, label: "Not held back" } as const;
const HOLDING = { label: "Holding requests back", tone: "amber", icon: Hourglass } as const;
const DRAINING = { label: "Draining", tone: "amber", icon: LogOut } as const;

const sum = <T,>(items: T[], of: (item: T) => number) => count(items.reduce((total, item) => total + of(item), 0));

export function FleetPage() {
  useTitle("Fleet");
  const { canDrain, team } = useServer();
  const [draining, setDraining] = useState<Worker>();
  const fleet = useQuery({ queryKey: ["fleet"], queryFn: () => body(api.GET("/api/fleet")), refetchInterval: 2000 });
  if (!fleet.data || fleet.error instanceof Refusal) return <Pending error={fleet.error} />;
  const { now, workers, queues, providers } = fleet.data;

  return (
    <div className="scroll">
      {fleet.error && <Reconnecting />}
      <div className="page-head stack">
        <h1>Fleet</h1>
        <dl className="facts">
          <Fact name="Workers">{count(workers.length)}</Fact>
          <Fact name="Slots in use">
            {sum(workers, (it) => it.busy)} / {sum(workers, (it) => it.slots)}
          </Fact>
          <Fact name="Jobs waiting">{sum(queues, (it) => it.depth)}</Fact>
        </dl>
      </div>
      <div className="padded stack sections">
        <Table<Worker>
          title="Workers"
          rows={workers.toSorted((a, b) => a.name.localeCompare(b.name))}
          id={(worker) => worker.id}
          empty={team ? "No worker has joined. Start one with convoke worker." : "No worker is running."}
          columns={{
            worker: (worker) => (
              <>
                <strong>{worker.name}</strong> <span className="muted mono">{worker.id}</span>
              </>
            ),
            status: (worker) => <Status look={worker.draining ? DRAINING : READY} />,
            slots: ({ busy, slots }) => (
              <>
                <div className="tally small">
                  {count(busy)} / {count(slots)}
                </div>
                <Meter total={slots} parts={{ blue: busy }} />
              </>
            ),
            providers: (worker) => worker.providers.join(", ") || "none",
            runners: (worker) => worker.runners.join(", "),
            version: (worker) => worker.version,
            joined: (worker) => ago(worker.joinedAt, now),
            "last heard": (worker) => `${duration(now - worker.seenAt)} ago`,
            ...(canDrain && {
              action: (worker) => !worker.draining && <Button onClick={() => setDraining(worker)}>Drain</Button>,
            }),
          }}
        />
        <Table
          title="Queues"
          rows={queues}
          id={(queue) => queue.need}
          empty="No job is waiting for a worker."
          columns={{ needs: (queue) => <code>{queue.need}</code> }}
          figures={{ jobs: (queue) => count(queue.depth), "longest wait": (queue) => duration(queue.oldestWaitMs) }}
        />
        <Table
          title="Providers"
          rows={providers}
          id={(provider) => provider.name}
          empty="No provider is being limited."
          columns={{
            provider: (provider) => <strong>{provider.name}</strong>,
            status: ({ coolUntil, waiting }) => (
              <Status
                look={
                  coolUntil && coolUntil > now
                    ? { label: `Cooling down for ${duration(coolUntil - now)}`, tone: "amber", icon: Hourglass }
                    : waiting
                      ? HOLDING
                      : UNHINDERED
                }
              />
            ),
          }}
          figures={{
            "in flight": ({ inFlight, ceiling }) => (inFlight > 0 || ceiling != null ? count(inFlight) : "not counted"),
            limit: ({ ceiling }) => (ceiling == null ? "none" : count(ceiling)),
          }}
        />
      </div>
      {draining && (
        <Dialog
          title={`Drain ${draining.name}?`}
          onClose={() => setDraining(undefined)}
          action={{
            label: "Drain",
            danger: true,
            run: () =>
              done(api.POST("/api/workers/{id}/drain", { params: { path: { id: draining.id } } })).then(() =>
                fleet.refetch(),
              ),
          }}
        >
          <p>It takes nothing new, finishes its requests in flight, hands its jobs to other workers and exits.</p>
        </Dialog>
      )}
    </div>
  );
}
