export const meta = { name: "bench-agents", description: "Agents that read a file, and then answer" };

export default async function () {
  const replies = await parallel(Array.from({ length: args.agents }, (_, i) => () => agent(`${args.task} (${i})`)));
  return replies.filter((reply) => reply === args.answer).length;
}
