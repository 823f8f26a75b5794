export const meta = { name: "bench", description: "Calls with 2 KB prompts, which a dry run echoes" };

// Noise, and different in every call, so that nothing along the way can profit from compressing or sharing it.
let seed = 1;
const noise = Array.from({ length: 4096 }, () => {
  seed = (seed * 48271) % 2147483647;
  return seed.toString(36);
}).join("");
const prompt = (i) => {
  const from = (i * 2039) % (noise.length - 2040);
  return String(i).padStart(8, "0") + noise.slice(from, from + 2040);
};

const indexes = Array.from({ length: args.calls }, (_, i) => i);
const replies = [];
if (args.shape === "chain") {
  for (const i of indexes) replies.push(await agent(prompt(i)));
} else {
  for (const reply of await parallel(indexes.map((i) => () => agent(prompt(i))))) replies.push(reply);
}
return replies.filter((reply, i) => reply === prompt(i)).length;
