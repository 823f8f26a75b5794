// Shows the lines that Convoke draws: the progress panel and the navigator.

import type { ExtensionContext } from "@oh-my-pi/pi-coding-agent";
import type { Adapter } from "./adapter.ts";

/** Lines that were drawn for one width. */
interface Canvas {
  lines: string[];
  width: number;
  redraw?(): void;
}

/** At another width there is nothing to show, until Convoke has drawn it again. */
function render(canvas: Canvas, width: number): string[] {
  if (width < canvas.width) canvas.lines = canvas.lines.map(() => "");
  canvas.width = width;
  return canvas.lines;
}

export class Screens {
  /** Settles when the navigator has closed. */
  navigating: Promise<unknown> | undefined;
  readonly #adapter: Adapter;
  readonly #panels = new Map<string, Canvas>();
  #screen: Canvas | undefined;

  constructor(adapter: Adapter) {
    this.#adapter = adapter;
  }

  panel(ctx: ExtensionContext, cwd: string, lines: string[]): void {
    if (ctx.mode !== "tui") return;
    const [key, shown] = [`convoke:${cwd}`, this.#panels.get(cwd)];
    if (!lines.length) {
      ctx.ui.setWidget(key, undefined);
    } else if (shown) {
      shown.lines = lines;
      shown.redraw?.();
    } else {
      // The first lines were drawn before the width was known.
      const canvas: Canvas = { lines: [], width: 0 };
      this.#panels.set(cwd, canvas);
      const widget = (tui: { requestRender(): void }) => {
        canvas.redraw = () => tui.requestRender();
        return {
          render: (width: number) => {
            if (width !== canvas.width) this.#adapter.call(ctx, "resize", { width }).catch(() => {});
            return render(canvas, width);
          },
          invalidate() {},
          dispose: () => this.#panels.delete(cwd),
        };
      };
      ctx.ui.setWidget(key, widget, { placement: "belowEditor" });
    }
  }

  screen(lines: string[]): void {
    if (!this.#screen) return;
    this.#screen.lines = lines;
    this.#screen.redraw?.();
  }

  async navigate(ctx: ExtensionContext): Promise<void> {
    if (ctx.mode !== "tui") return this.#adapter.command(ctx, "workflows", "list");
    const canvas: Canvas = { lines: [], width: 0 };
    const closed = new AbortController();
    let failure: unknown;
    const steer = (input: { size: [number, number] } | { keys: string }) =>
      this.#adapter.call(ctx, "steer", input).catch(() => {});
    this.#screen = canvas;
    const shown = ctx.ui.custom<void>(
      (tui, _theme, _keys, done) => {
        let height = 0;
        canvas.redraw = () => tui.requestRender();
        this.#adapter
          .call(ctx, "navigate", { conversation: this.#adapter.conversation(ctx) }, { signal: closed.signal })
          .catch((error) => {
            failure = error;
          })
          .finally(done);
        return {
          render: (width) => {
            const { rows } = tui.terminal;
            if (width !== canvas.width || rows !== height) void steer({ size: [width, rows] });
            height = rows;
            return render(canvas, width);
          },
          handleInput: (keys) => void steer({ keys }),
          invalidate() {},
        };
      },
      { overlay: true, overlayOptions: { width: "100%", maxHeight: "100%", anchor: "top-left", margin: 0 } },
    );
    this.navigating = shown.catch(() => {});
    await shown.finally(() => closed.abort());
    if (failure) throw failure;
    await this.#adapter.commands.refresh(ctx);
  }
}
