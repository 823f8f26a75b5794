import { useEffect, useEffectEvent, useState } from "react";
import { tinykeys } from "tinykeys";
import { useSearchParams } from "wouter";

/** One parameter of the address, so that a view can be linked to. The empty string is its absence. */
export function useParam(name: string) {
  const [params, setParams] = useSearchParams();
  const set = (value: string) =>
    setParams(
      (old) => {
        const next = new URLSearchParams(old);
        if (value) next.set(name, value);
        else next.delete(name);
        return next;
      },
      { replace: true },
    );
  return [params.get(name) ?? "", set] as const;
}

/** A shortcut. It yields to an open dialog and, unless it has a modifier, to typing. */
export function useKey(keys: string, action: (event: KeyboardEvent) => void) {
  const press = useEffectEvent((event: KeyboardEvent) => {
    // The editor is in a shadow root, which hides the real target.
    const [target] = event.composedPath();
    const typing =
      target instanceof HTMLElement && (target.isContentEditable || target.matches("input, textarea, select"));
    if (document.querySelector("dialog[open]") || (typing && !keys.includes("$mod"))) return;
    event.preventDefault();
    action(event);
  });
  useEffect(() => {
    // Whether a punctuation mark needs Shift depends on the keyboard.
    const forms = /^\W$/.test(keys) ? [keys, `Shift+${keys}`] : [keys];
    return tinykeys(window, Object.fromEntries(forms.map((form) => [form, (event: KeyboardEvent) => press(event)])));
  }, [keys]);
}

export function useTitle(title: string) {
  useEffect(() => {
    document.title = `${title} · Convoke`;
  }, [title]);
}

export function useDebounced<T>(value: T, ms: number) {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), ms);
    return () => clearTimeout(timer);
  }, [value, ms]);
  return settled;
}
