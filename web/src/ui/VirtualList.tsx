import { useVirtualizer } from "@tanstack/react-virtual";
import { type ReactNode, useEffect, useEffectEvent, useRef } from "react";
import { Shortcut } from "./controls";

interface Props<T> {
  label: string;
  items: readonly T[];
  /** The height of a row; with `flowing`, a guess at it. */
  height: number;
  /** Rows are as tall as their content, and the list stays at its end while it grows. */
  flowing?: boolean;
  /** The row that is open elsewhere. It is brought into view whenever `id` changes. */
  current?: { id: string; is: (item: T) => boolean };
  children: (item: T, index: number) => ReactNode;
}

export function VirtualList<T>({ label, items, height, flowing, current, children }: Props<T>) {
  const scroller = useRef<HTMLElement>(null);
  const list = useVirtualizer({
    count: items.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => height,
    overscan: 6,
  });

  const atEnd = useRef(true);
  useEffect(() => {
    if (flowing && atEnd.current && items.length > 0) list.scrollToIndex(items.length - 1, { align: "end" });
  }, [flowing, items.length, list]);

  // A long list arrives in parts, so the row may not be there at first.
  const currentAt = current?.id ? items.findIndex(current.is) : -1;
  const listedId = currentAt >= 0 && current?.id;
  const reveal = useEffectEvent(() => list.scrollToIndex(currentAt));
  useEffect(() => {
    if (listedId) reveal();
  }, [listedId]);

  // The rows next to the focused one are always rendered, thanks to the overscan.
  function step(by: number) {
    const links = [...(scroller.current?.querySelectorAll<HTMLElement>("a.list-row") ?? [])];
    const from = links.indexOf(document.activeElement as HTMLElement);
    const start = links.find((link) => link.ariaCurrent === "true") ?? links[0];
    (from < 0 ? start : links[from + by])?.focus();
  }

  return (
    <section
      ref={scroller}
      className="virtual scroll"
      aria-label={label}
      tabIndex={flowing ? 0 : undefined}
      onKeyDown={(event) => {
        if (flowing || !["ArrowDown", "ArrowUp"].includes(event.key)) return;
        event.preventDefault();
        step(event.key === "ArrowDown" ? 1 : -1);
      }}
      onScroll={({ currentTarget: it }) => {
        atEnd.current = it.scrollHeight - it.scrollTop - it.clientHeight < 2 * height;
      }}
    >
      {!flowing && <Shortcut keys="j" action={() => step(1)} />}
      {!flowing && <Shortcut keys="k" action={() => step(-1)} />}
      <ul style={{ height: list.getTotalSize() }}>
        {list.getVirtualItems().map(({ index, start }) => (
          <li
            key={index}
            ref={flowing ? list.measureElement : undefined}
            data-index={index}
            aria-posinset={index + 1}
            aria-setsize={items.length}
            style={{ height: flowing ? undefined : height, translate: `0 ${start}px` }}
          >
            {children(items[index] as T, index)}
          </li>
        ))}
      </ul>
    </section>
  );
}
