import { useEffect, useState } from "react";

export interface Text {
  script: string;
  args: string;
}

export type Draft = ReturnType<typeof useDraft>;

/** Edits to a script and its arguments. The browser keeps them under `name` for as long as they change anything. */
export function useDraft(name: string, original: Text) {
  const key = `convoke.draft.${name}`;
  const [edits, setEdits] = useState<Partial<Text>>(() => JSON.parse(localStorage.getItem(key) ?? "{}"));
  const { script, args } = { ...original, ...edits };
  const differing = JSON.stringify({
    script: script === original.script ? undefined : script,
    args: args === original.args ? undefined : args,
  });
  const edited = differing !== "{}";
  const [tooLarge, setTooLarge] = useState(false);
  useEffect(() => {
    localStorage.removeItem(key);
    try {
      if (edited) localStorage.setItem(key, differing);
      setTooLarge(false);
    } catch {
      setTooLarge(true);
    }
  }, [key, edited, differing]);

  return {
    script,
    args,
    edited,
    /** The browser has no room for the edits. */
    tooLarge,
    change: (changes: Partial<Text>) => setEdits((old) => ({ ...old, ...changes })),
    discard() {
      // The page may be left before the effect has run again.
      localStorage.removeItem(key);
      setEdits({});
    },
  };
}
