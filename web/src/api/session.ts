import { useSyncExternalStore } from "react";

const KEY = "convoke.token";
const listeners = new Set<() => void>();

function announce() {
  for (const listener of listeners) listener();
}

// Another tab may sign in or out.
addEventListener("storage", (event) => event.key === KEY && announce());

export const token = () => localStorage.getItem(KEY);

export function setToken(value: string | null) {
  if (value === token()) return;
  if (value) localStorage.setItem(KEY, value);
  else localStorage.removeItem(KEY);
  announce();
}

/** Moves a token from the address into storage, so that it is in no link that is copied. */
export function takeTokenFromAddress() {
  const url = new URL(location.href);
  if (!url.searchParams.has("token")) return;
  setToken(url.searchParams.get("token"));
  url.searchParams.delete("token");
  history.replaceState(null, "", url);
}

export function onTokenChange(listener: () => void) {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

export const useToken = () => useSyncExternalStore(onTokenChange, token);
