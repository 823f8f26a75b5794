export const meta = { name: "bench", description: "Calls with 2 KB prompts, which a dry run echoes" };

// "template" is one text under many numbers, as in a real fan-out. "noise" defeats the journal's compression: it
// repeats only at a greater distance than that looks back.
let seed = 1;
const noise = () => {
  seed = (seed * 48271) % 2147483647;
  return seed.toString(36);
};
const source = args.text === "noise" ? Array.from({ length: 16384 }, noise).join("") : "lorem ipsum ".repeat(170);
const texts = Array.from({ length: Math.floor(source.length / 2040) }, (_, i) =>
  source.slice(i * 2040, (i + 1) * 2040),
);
const prompt = (i) => String(i).padStart(8, "0") + texts[i % texts.length];

// `args.batch` calls are issued together, so a batch of 1 makes a chain.
export default async function () {
  const { calls, batch = calls } = args;
  let right = 0;
  for (let first = 0; first < calls; first += batch) {
    const indexes = Array.from({ length: Math.min(batch, calls - first) }, (_, i) => first + i);
    const replies =
      batch === 1 ? [await agent(prompt(first))] : await parallel(indexes.map((i) => () => agent(prompt(i))));
    right += replies.filter((reply, i) => reply === prompt(first + i)).length;
  }
  return right;
}
