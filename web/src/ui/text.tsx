import { lazy, memo, type ReactNode, useState } from "react";
import { Boundary } from "./feedback";
import { count } from "./format";

const Markdown = lazy(() => import("./Markdown"));

/** How many characters are laid out at first. A prompt may have millions. */
const PORTION = 12_000;

/** Shows the start of something long, and several times as much at each request. */
export function Portion({
  size,
  first,
  unit,
  children,
}: {
  size: number;
  first: number;
  unit: string;
  children: (shown: number) => ReactNode;
}) {
  const [shown, setShown] = useState(first);
  return (
    <>
      {children(shown)}
      {size > shown && (
        <button type="button" className="link small" onClick={() => setShown(shown * 8)}>
          Show more {unit} ({count(size - shown)} left)
        </button>
      )}
    </>
  );
}

export const Prose = memo(({ text }: { text: string }) => (
  <Portion size={text.length} first={PORTION} unit="characters">
    {(shown) => {
      const part = text.slice(0, shown);
      const plain = <p className="prose plain">{part}</p>;
      // Parsing more than this as Markdown would freeze the page.
      if (part.length > 8 * PORTION) return plain;
      return (
        <Boundary fallback={plain}>
          <Markdown text={part} />
        </Boundary>
      );
    }}
  </Portion>
));

export function Verbatim({ text }: { text: string }) {
  return (
    <Portion size={text.length} first={PORTION} unit="characters">
      {(shown) => <pre>{text.slice(0, shown)}</pre>}
    </Portion>
  );
}

/** Text of any length, in a place that has little room. Scroll bars may be hidden, so it says when there is more. */
export function Excerpt({ label, children }: { label: string; children: ReactNode }) {
  const [overflows, setOverflows] = useState(false);
  function watch(content: HTMLDivElement) {
    const observer = new ResizeObserver(() =>
      setOverflows(content.clientHeight > (content.parentElement?.clientHeight ?? 0)),
    );
    observer.observe(content);
    return () => observer.disconnect();
  }
  return (
    <>
      <section className="excerpt" aria-label={label} tabIndex={overflows ? 0 : undefined}>
        <div ref={watch}>{children}</div>
      </section>
      {overflows && <strong className="small">Scroll to read all of it.</strong>}
    </>
  );
}

const DIFF_TONES: Record<string, string> = { "+": "green", "-": "red", "@": "grey" };

/** A unified diff of one file, from its first hunk on. */
export function Diff({ patch }: { patch: string }) {
  const lines = patch
    .slice(Math.max(0, patch.search(/^@@/m)))
    .replace(/\n$/, "")
    .split("\n");
  return (
    <Portion size={lines.length} first={300} unit="lines">
      {(shown) => (
        <pre className="diff">
          {[...lines.slice(0, shown).entries()].map(([number, line]) => (
            <span key={number} data-tone={DIFF_TONES[line.charAt(0)]}>
              {line}
              {"\n"}
            </span>
          ))}
        </pre>
      )}
    </Portion>
  );
}

/** A JSON value laid out for reading. */
export function Value({ value, depth = 0 }: { value: unknown; depth?: number }) {
  if (typeof value === "string" && value !== "") {
    return value.includes("\n") || value.length > 400 ? <Prose text={value} /> : <p className="prose">{value}</p>;
  }
  const entries = typeof value === "object" && value ? Object.entries(value) : [];
  if (entries.length === 0 || depth > 5) return <Verbatim text={JSON.stringify(value ?? null)} />;
  return (
    <Portion size={entries.length} first={depth < 2 ? 25 : 10} unit="items">
      {(shown) => (
        <dl className="value">
          {entries.slice(0, shown).flatMap(([key, item]) => [
            <dt key={`key ${key}`}>{key}</dt>,
            <dd key={`value ${key}`}>
              <Value value={item} depth={depth + 1} />
            </dd>,
          ])}
        </dl>
      )}
    </Portion>
  );
}
