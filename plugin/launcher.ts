// Which binary to start, and with which variables.

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

type Variables = Record<string, string | undefined>;

function read(path: string | URL): string | undefined {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return undefined;
  }
}

/**
 * Hosts load a project's `.env` files into their own environment, and a repository must not be able to choose Convoke's
 * server, binary or providers. So a variable that those files name is as it was when the host started, where the system
 * still knows that, and is otherwise left out.
 */
function ownVariables(folders: string[]): Variables {
  const files = folders.flatMap((folder) =>
    readdirSync(folder)
      .filter((name) => name.startsWith(".env"))
      .map((name) => read(join(folder, name)) ?? ""),
  );
  const named = new Set(files.join("\n").match(/\w+(?=\s*[=:])/g));
  // Every shell sets these, and no loader replaces a variable that is set.
  for (const name of ["PATH", "HOME"]) named.delete(name);
  const atStart = (read("/proc/self/environ") ?? "").split("\0").map((pair) => pair.split(/=(.*)/s, 2));
  return Object.fromEntries([
    ...Object.entries(process.env).filter(([name]) => !named.has(name)),
    ...atStart.filter(([name = ""]) => named.has(name)),
  ]);
}

/** `convoke setup` leaves the binary's path, and the settings that it was run with, in `launcher.json`. */
export function launcher(cwd: string): { command: string; env: Variables } {
  const saved = JSON.parse(read(new URL("launcher.json", import.meta.url)) ?? "{}");
  const env: Variables = { ...saved.env, ...ownVariables([cwd, process.cwd()]) };
  return { command: env.CONVOKE_BIN || saved.command || "convoke", env };
}
