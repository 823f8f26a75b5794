import "./shell.css";
import { useQuery } from "@tanstack/react-query";
import { Keyboard, LogOut } from "lucide-react";
import { lazy, useState } from "react";
import { Link, Route, Switch, useLocation } from "wouter";
import { Refusal, serverQuery, useServer } from "../api/client";
import { setToken, useToken } from "../api/session";
import { FleetPage } from "../fleet/FleetPage";
import { RunPage } from "../run/RunPage";
import { RunsPage } from "../runs/RunsPage";
import { Button, Shortcut } from "../ui/controls";
import { Boundary, Empty, Pending } from "../ui/feedback";
import { Help } from "./Help";
import { SignIn } from "./SignIn";
import { ThemeButton } from "./ThemeButton";

const NewPage = lazy(() => import("../author/NewPage"));
const EditPage = lazy(() => import("../author/EditPage"));

const SECTIONS = [
  { href: "/", label: "Runs", keys: "g r", paths: /^\/(runs\/|$)/ },
  { href: "/new", label: "Write", keys: "g n", paths: /^\/new/ },
  { href: "/fleet", label: "Fleet", keys: "g f", paths: /^\/fleet/ },
];

export function App() {
  const token = useToken();
  return token ? <Session key={token} /> : <SignIn />;
}

function Session() {
  const server = useQuery({
    ...serverQuery,
    refetchInterval: ({ state }) => (state.error instanceof Refusal || !state.error ? false : 3000),
  });

  if (server.error instanceof Refusal) {
    return (
      <SignIn refusal={server.error.status === 401 ? "The server does not know that token." : server.error.message} />
    );
  }
  if (!server.data) return <Pending error={server.error} />;
  return (
    <>
      <TopBar />
      <main className="fill">
        <Boundary>
          <Switch>
            <Route path="/" component={RunsPage} />
            <Route path="/new" component={NewPage} />
            <Route path="/fleet" component={FleetPage} />
            <Route path="/runs/:id/edit">{({ id }) => <EditPage key={id} id={id} />}</Route>
            <Route path="/runs/:id/:view?">{({ id, view }) => <RunPage key={id} id={id} view={view} />}</Route>
            <Empty title="There is no such page" />
          </Switch>
        </Boundary>
      </main>
    </>
  );
}

function TopBar() {
  const { caller, cwd, team, version, canStart } = useServer();
  const [path, navigate] = useLocation();
  const [helping, setHelping] = useState(false);
  return (
    <header className="top-bar row">
      <Link href="/" className="brand row" title={`Version ${version}`}>
        <img src="/icon.svg" alt="" width={20} height={20} />
        Convoke
      </Link>
      <nav className="row" aria-label="Sections">
        {SECTIONS.filter(({ href }) => canStart || href !== "/new").map(({ href, label, keys, paths }) => (
          <Link key={href} href={href} aria-current={paths.test(path) ? "page" : undefined}>
            {label}
            <Shortcut keys={keys} action={() => navigate(href)} />
          </Link>
        ))}
      </nav>
      <span className="place grow clip muted mono">{!team && cwd}</span>
      <span className="pill" data-tone="grey">
        {caller.name === caller.role ? caller.name : `${caller.name} · ${caller.role}`}
      </span>
      <Button look="quiet" icon={Keyboard} title="Keys" shortcut="?" onClick={() => setHelping(true)} />
      <ThemeButton />
      <Button look="quiet" icon={LogOut} title="Sign out" onClick={() => setToken(null)} />
      {helping && <Help onClose={() => setHelping(false)} />}
    </header>
  );
}
