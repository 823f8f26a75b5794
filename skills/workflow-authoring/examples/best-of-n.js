export const meta = {
  name: "best-of-n",
  description: "Draft several different designs, and let a panel choose one",
  phases: [{ title: "Draft" }, { title: "Judge" }],
};

// One prompt run three times gives three similar answers, so each draft has its own priority.
const PRIORITIES = ["the smallest change", "the easiest to operate", "the best at ten times the load"];

export default async function (args) {
  const problem = (typeof args === "string" ? args : args?.problem) ?? "Make this project's tests finish sooner.";

  const drafts = await pipeline(PRIORITIES, (priority) =>
    agent(`Read the code here and propose a design in 400 words.\n\nThe problem: ${problem}\n\nAim for ${priority}.`, {
      label: priority,
      readOnly: true,
    }),
  );
  const attempts = drafts.filter(Boolean);
  if (attempts.length === 0) throw new Error("No design was drafted.");

  phase("Judge");
  // Judges see only the rubric and one attempt, so the rubric states the problem.
  const rubric = `It solves this problem, fits the existing code and is honest about its costs: ${problem}`;
  const best = await judgePanel(attempts, { judges: 2, rubric });
  return {
    design: best?.attempt ?? null,
    score: best?.score ?? null,
    others: attempts.filter((_, index) => index !== best?.index),
    notCovered: PRIORITIES.filter((_, index) => !drafts[index]),
  };
}
