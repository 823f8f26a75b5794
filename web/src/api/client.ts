import { QueryClient, queryOptions, useSuspenseQuery } from "@tanstack/react-query";
import createClient from "openapi-fetch";
import { useEffect, useState } from "react";
import type { components, paths } from "./schema";
import { onTokenChange, token } from "./session";

export type Api = components["schemas"];

/** The server answered, and said no. */
export class Refusal extends Error {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

export const queries = new QueryClient({
  // The server is often on this machine, so it may be reachable while the browser is offline.
  defaultOptions: { queries: { retry: false, networkMode: "always" }, mutations: { networkMode: "always" } },
});

// What one token was shown is not for the next.
onTokenChange(() => queries.clear());

export async function send(request: Request) {
  request.headers.set("authorization", `Bearer ${token()}`);
  const response = await fetch(request).catch((cause) => {
    throw new Error("The server cannot be reached.", { cause });
  });
  if (response.ok) return response;
  // The token may have been withdrawn. Asking who we are leads back to signing in if it has.
  if (response.status === 401 && !request.url.endsWith("/api/server")) queries.invalidateQueries(serverQuery);
  const body: Partial<Api["ApiError"]> = await response.json().catch(() => ({}));
  throw new Refusal(body.error ?? `The server answered ${response.status}.`, response.status);
}

export const api = createClient<paths>({ fetch: send });

/** The body of an answer. */
export async function body<T>(call: Promise<{ data?: T }>) {
  return (await call).data as T;
}

/** The body of a command's answer, which says whether the run's state allowed it. */
export async function done<T extends Api["Done"]>(call: Promise<{ data?: T }>) {
  const answer = await body(call);
  if (!answer.ok) throw new Error(answer.error ?? "The server refused.");
  return answer;
}

export const ofRun = (id: string) => ({ params: { path: { id } } });
export const ofAgent = (id: string, agent: number) => ({ params: { path: { id, agent } } });

let clockOffset = 0;

export const serverQuery = queryOptions({
  queryKey: ["server"],
  staleTime: Number.POSITIVE_INFINITY,
  async queryFn() {
    const server = await body(api.GET("/api/server"));
    clockOffset = server.now - Date.now();
    return server;
  },
});

export const useServer = () => useSuspenseQuery(serverQuery).data;

export const sourceQuery = (id: string) =>
  queryOptions({ queryKey: ["source", id], queryFn: () => body(api.GET("/api/runs/{id}/source", ofRun(id))) });

/** The time by the server's clock. While `ticking`, it renders again every second. */
export function useNow(ticking = true) {
  const [, setTicks] = useState(0);
  useEffect(() => {
    if (!ticking) return;
    const timer = setInterval(() => setTicks((ticks) => ticks + 1), 1000);
    return () => clearInterval(timer);
  }, [ticking]);
  return Date.now() + clockOffset;
}
