import { useQuery } from "@tanstack/react-query";
import { lazy, useMemo, useState } from "react";
import { Link } from "wouter";
import { sourceQuery, useServer } from "../api/client";
import { CopyButton } from "../ui/controls";
import { Pending } from "../ui/feedback";
import { useParam } from "../ui/hooks";
import { Split } from "../ui/Split";
import type { RunState } from "./model";
import { Answer } from "./Result";

const Editor = lazy(() => import("../editor/Editor"));

export function Script({ run }: RunState) {
  const { canStart } = useServer();
  const { data: source, error } = useQuery(sourceQuery(run.runId));
  const [line] = useParam("line");
  const [index, setIndex] = useState(0);
  const reveal = useMemo(() => (Number(line) > 0 ? { line: Math.floor(Number(line)) } : undefined), [line]);
  const args: unknown = useMemo(() => (source?.args ? JSON.parse(source.args) : undefined), [source]);
  if (!source) return <Pending error={error} />;
  const files = [source, ...source.children];
  const file = files[index] ?? source;

  return (
    <>
      <div className="toolbar">
        {files.length > 1 ? (
          <select
            className="input"
            aria-label="File"
            value={index}
            onChange={(event) => setIndex(event.target.selectedIndex)}
          >
            {[...files.entries()].map(([at, { path }]) => (
              <option key={at} value={at}>
                {path}
              </option>
            ))}
          </select>
        ) : (
          <code className="clip">{file.path}</code>
        )}
        <CopyButton what="the script" text={() => file.script} />
        <span className="grow" />
        {canStart && (
          <Link className="button" href={`/new?run=${run.runId}`}>
            Start a new run from it
          </Link>
        )}
      </div>
      <Split
        id="script"
        share={30}
        first={<Editor key={index} label="Script" text={file.script} reveal={reveal} />}
        second={
          args !== undefined && (
            <div className="padded">
              <Answer title="Arguments" value={args} />
            </div>
          )
        }
      />
    </>
  );
}
