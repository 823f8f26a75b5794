// Puts each result into its conversation once. The conversation's own history is the record of what it has had.

import type { ExtensionAPI, ExtensionContext } from "@oh-my-pi/pi-coding-agent";
import type { Delivery } from "../protocol.ts";

const POLL_MS = 200;

type Details = { receipt?: unknown; run?: { receipt?: unknown } } | undefined;

/** From delivered messages, and from the replies of tools that told of a run's end themselves. */
export function receipts(ctx: ExtensionContext): Set<string> {
  const found = ctx.sessionManager.getEntries().map((entry) => {
    const holder = entry.type === "message" ? entry.message : entry;
    const details = ("details" in holder ? holder.details : undefined) as Details;
    return details?.receipt ?? details?.run?.receipt;
  });
  return new Set(found.filter((receipt) => typeof receipt === "string"));
}

export class Mailbox {
  readonly #pi: ExtensionAPI;
  readonly #held = new Map<string, Delivery>();
  /** A message takes a moment to reach the history. */
  readonly #sent = new Set<string>();
  #isWaiting = false;

  constructor(pi: ExtensionAPI) {
    this.#pi = pi;
  }

  post(ctx: ExtensionContext, delivery: Delivery): void {
    this.#held.set(delivery.receipt, delivery);
    if (!this.#isWaiting) this.#wait(ctx);
  }

  /** Results wait here and not in omp's queue, which an interrupt may empty, and a tool may yet tell of the same run. */
  #wait(ctx: ExtensionContext): void {
    this.#isWaiting = true;
    ctx.setTimeout(() => (ctx.isIdle() ? this.#flush(ctx) : this.#wait(ctx)), POLL_MS);
  }

  #flush(ctx: ExtensionContext): void {
    const [had, shown] = [receipts(ctx), ctx.sessionManager.getSessionId()];
    // What is for another conversation is sent again when that is opened.
    const due = [...this.#held.values()].filter(
      ({ conversation, receipt }) => conversation === shown && !had.has(receipt) && !this.#sent.has(receipt),
    );
    this.#held.clear();
    this.#isWaiting = false;
    for (const delivery of due) {
      this.#sent.add(delivery.receipt);
      // Results that come together share one turn.
      const triggerTurn = delivery === due.at(-1) && due.some(({ wake }) => wake);
      this.#pi.sendMessage(
        { customType: "workflow-result", content: delivery.text, display: true, details: delivery.details },
        { triggerTurn, deliverAs: "followUp" },
      );
    }
  }
}
