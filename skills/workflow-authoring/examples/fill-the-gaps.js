export const meta = {
  name: "fill-the-gaps",
  description: "Answer a broad question, have a critic list what is missing, and follow up each gap",
  phases: [{ title: "Answer" }, { title: "Follow up" }],
};

const MAX_FOLLOW_UPS = 5;

export default async function (args) {
  const task = (typeof args === "string" ? args : args?.task) ?? "List every way to configure this project.";

  const answer = await agent(`${task}\n\nCite the file behind each point.`, { label: "answer", readOnly: true });
  if (!answer) throw new Error("There is no answer to check.");

  const check = await completenessCheck(task, answer);
  if (!check) return { answer, additions: [], notCovered: ["Nobody checked the answer for gaps."] };

  phase("Follow up");
  const gaps = check.complete ? [] : (check.missing ?? ["The answer is incomplete in a way that was not stated."]);
  const additions = await pipeline(gaps.slice(0, MAX_FOLLOW_UPS), (gap, _, index) =>
    agent(`An answer to this task left a gap. Fill only the gap, citing files.\n\n${JSON.stringify({ task, gap })}`, {
      label: `gap ${index + 1}`,
      readOnly: true,
    }),
  );
  // Gaps past the cap have no addition either, so they are listed with those that failed.
  return { answer, additions: additions.filter(Boolean), notCovered: gaps.filter((_, index) => !additions[index]) };
}
