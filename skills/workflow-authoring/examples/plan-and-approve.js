export const meta = {
  name: "plan-and-approve",
  description: "Plan a change, ask a person, and only then edit",
  phases: [{ title: "Plan" }, { title: "Apply" }],
};

export default async function (args) {
  const goal = (typeof args === "string" ? args : args?.goal) ?? "Remove the dependencies that nothing uses.";

  const plan = await agent(`Plan this change in at most 10 steps, naming each file.\n\nThe goal: ${goal}`, {
    label: "plan",
    tier: "big",
    readOnly: true,
  });
  if (!plan) throw new Error("No plan was made.");

  // With nobody to ask, the default declines. Without a default, the run would pause for `convoke answer`.
  const approved = await checkpoint(`${plan}\n\nCarry out this plan?`, { kind: "confirm", default: false });
  if (!approved) return { plan, applied: false };

  phase("Apply");
  const summary = await agent(`Carry out this approved plan and no more, then run the tests.\n\n${plan}`, {
    label: "apply",
  });
  if (summary === null) throw new Error("The agent failed, and may have left part of the plan applied.");
  return { plan, applied: true, summary };
}
