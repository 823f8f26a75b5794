import { createParser } from "eventsource-parser";
import { startTransition, useEffect, useState } from "react";
import { type Api, Refusal, send } from "./client";

const RENDER_EVERY_MS = 150;
const MOST_BACKOFF_MS = 5000;
/** The server writes something every 15 seconds, so a longer silence is a dead connection. */
const SILENCE_MS = 40_000;

export interface Streamed<S> {
  state?: S;
  /** Why nothing more will come. */
  error?: Error;
  reconnecting?: boolean;
}

type Fold<S, U> = (state: S | undefined, update: U) => S | undefined;

/** Folds an event stream into a state, and takes it up again where it broke off. Returns what ends it. */
function follow<S, U>(path: string, fold: Fold<S, U>, show: (streamed: Streamed<S>) => void) {
  let current: Streamed<S> = {};
  let mark: { id: string; state?: S } | undefined;
  let connection: AbortController | undefined;
  let over = false;
  let failures = 0;
  let retry: number | undefined;
  let cooling: number | undefined;

  function render() {
    const shown = current;
    show(shown);
    cooling = window.setTimeout(() => {
      cooling = undefined;
      if (current !== shown) render();
    }, RENDER_EVERY_MS);
  }

  function change(changes: Streamed<S>) {
    current = { ...current, ...changes };
    if (cooling === undefined) render();
  }

  async function read(controller: AbortController) {
    const headers: HeadersInit = mark ? { "last-event-id": mark.id } : {};
    const response = await send(new Request(path, { headers, signal: controller.signal, cache: "no-store" }));
    // Events after the last id are sent again.
    let state = mark?.state;
    const parser = createParser({
      onEvent({ event, id, data }) {
        over = event === "end" || event === "fault";
        if (event === "fault") change({ error: new Error((JSON.parse(data) as Api["ApiError"]).error) });
        if (over) return;
        state = fold(state, JSON.parse(data));
        if (id) mark = { id, state };
        failures = 0;
        change({ state, reconnecting: false });
      },
    });
    const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
    while (reader && !over) {
      const silence = setTimeout(() => controller.abort(), SILENCE_MS);
      const { value } = await reader.read().finally(() => clearTimeout(silence));
      if (value === undefined) return;
      parser.feed(value);
    }
  }

  async function connect() {
    const controller = new AbortController();
    connection = controller;
    const error = await read(controller).catch((error: unknown) => error);
    if (connection !== controller) return;
    if (error instanceof Refusal && error.status < 500 && error.status !== 429) {
      over = true;
      change({ error });
    }
    change({ reconnecting: !over });
    if (!over) retry = window.setTimeout(connect, Math.min(250 * 2 ** failures++, MOST_BACKOFF_MS));
  }

  function disconnect() {
    clearTimeout(retry);
    connection?.abort();
    connection = undefined;
  }

  // A browser opens six connections to a server at most, so tabs in the background give theirs up.
  function followVisibility() {
    disconnect();
    if (!document.hidden && !over) connect();
  }

  followVisibility();
  document.addEventListener("visibilitychange", followVisibility);
  return () => {
    document.removeEventListener("visibilitychange", followVisibility);
    clearTimeout(cooling);
    disconnect();
  };
}

/** The first event of a stream, which is then closed. */
export function firstOf<U>(path: string, signal: AbortSignal) {
  return new Promise<U>((resolve, reject) => {
    const stop = follow<U, U>(
      path,
      (_, update) => update,
      ({ state, error }) => {
        if (!state && !error) return;
        stop();
        if (state) resolve(state);
        else reject(error);
      },
    );
    signal.addEventListener("abort", stop);
  });
}

export function useStream<S, U>(path: string, fold: Fold<S, U>) {
  const [streamed, setStreamed] = useState<Streamed<S>>({});
  useEffect(() => follow(path, fold, (next) => startTransition(() => setStreamed(next))), [path, fold]);
  return streamed;
}
