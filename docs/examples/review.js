export const meta = {
  name: "review",
  description: "Review a change from three angles, and keep only the findings that survive a challenge",
  phases: [{ title: "Find" }, { title: "Challenge" }, { title: "Report" }],
};

// `convoke run review.js` reviews the last commit. `convoke run review.js main..HEAD` reviews that range.
const change = typeof args === "string" ? args : "HEAD~1..HEAD";

const angles = {
  logic: "wrong results, unhandled cases, and callers that the change breaks",
  safety: "lost data, races, leaked secrets, and input that is trusted when it should not be",
  tests: "changed behaviour that no test would notice breaking",
};

const schema = {
  type: "object",
  properties: {
    findings: {
      type: "array",
      maxItems: 5,
      items: {
        type: "object",
        properties: {
          file: { type: "string" },
          line: { type: "integer", minimum: 1 },
          problem: { type: "string", description: "What goes wrong, and the input or state that makes it" },
        },
        required: ["file", "line", "problem"],
      },
    },
  },
  required: ["findings"],
};

const find = (angle) =>
  agent(
    `Review the change that \`git diff ${change}\` shows, reading the code around it as you need.
Look only for ${angles[angle]}. Report the faults that you are sure of, worst first. Finding none is a good answer.`,
    { label: angle, phase: "Find", schema, readOnly: true },
  );

const challenge = async (finding) => {
  const verdict = await agent(
    `A reviewer of \`git diff ${change}\` claims this fault. Read the code and try to show that it cannot happen.

${JSON.stringify(finding)}`,
    {
      label: `${finding.file}:${finding.line}`,
      phase: "Challenge",
      schema: { type: "object", properties: { real: { type: "boolean" } }, required: ["real"] },
      readOnly: true,
    },
  );
  // A finding that nobody managed to check is kept, and says so.
  return { ...finding, real: verdict === null ? "unchecked" : verdict.real };
};

export default async function () {
  // An angle's findings are challenged as soon as they are in, while the other angles are still looking.
  const names = Object.keys(angles);
  const byAngle = await pipeline(names, find, (found) => found && Promise.all(found.findings.map(challenge)));

  const notCovered = names.filter((_, index) => byAngle[index] === null);
  if (notCovered.length === names.length) throw new Error("every reviewer failed, so nothing was reviewed");
  const findings = byAngle.flat().filter((finding) => finding && finding.real !== false);

  phase("Report");
  const summary =
    findings.length === 0
      ? "No faults found."
      : await agent(
          `Sum up these review findings for the change's author in one paragraph.\n\n${JSON.stringify(findings)}`,
          {
            label: "summary",
            readOnly: true,
          },
        );

  return { summary, findings, notCovered };
}
