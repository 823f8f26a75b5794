// The work that every peer does. It imports nothing, since Temporal's workflow sandbox loads it too.
const TEXT = "lorem ipsum ".repeat(170);

export const payload = (index) => String(index).padStart(8, "0") + TEXT;

export const countRight = (replies) => replies.filter((reply, index) => reply === payload(index)).length;

/** Keeps `at_once` calls open. It awaits them in the order of issue, so that a replay sees the same. */
export async function inWindow({ calls, at_once, delay_ms }, call) {
  const issued = [];
  const replies = [];
  while (replies.length < calls) {
    while (issued.length < Math.min(calls, replies.length + at_once)) {
      issued.push(call({ text: payload(issued.length), delay_ms }));
    }
    replies.push(await issued[replies.length]);
  }
  return countRight(replies);
}
