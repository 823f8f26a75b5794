export const meta = {
  name: "find-and-verify",
  description: "Pick the riskiest files, look for bugs in each, and challenge every bug",
  phases: [{ title: "Choose" }, { title: "Find" }],
};

const MAX_FILES = 10;
const MAX_BUGS = 5;

const list = (key) => ({
  type: "object",
  properties: { [key]: { type: "array", items: { type: "string" } } },
  required: [key],
});

async function choose() {
  const prompt = `List the ${MAX_FILES} source files here in which a bug would do most harm, worst first.`;
  const chosen = await agent(prompt, { label: "choose", tier: "small", schema: list("files"), readOnly: true });
  // A model's list sets the size of the fan-out, so code bounds it.
  return chosen?.files.slice(0, MAX_FILES) ?? [];
}

async function challenge(bug) {
  const { real, total } = await verify(bug, { lens: ["Is the code as described?", "Can a caller reach it?"] });
  // `real` is false when reviewers failed too, and that refutes nothing.
  return { bug, status: real ? "confirmed" : total === 2 ? "refuted" : "unverified" };
}

export default async function (args) {
  const files = args?.files ?? (await choose());

  phase("Find");
  // One file's bugs are challenged while other files are still being read.
  const byFile = await pipeline(
    files,
    (file) =>
      agent(
        `List up to ${MAX_BUGS} bugs in one file, each with its path, its line and the input that triggers it. \
Finding none is a good answer.\n\nThe file: ${file}`,
        { label: file, schema: list("bugs"), readOnly: true },
      ),
    (found) => found && Promise.all(found.bugs.slice(0, MAX_BUGS).map(challenge)),
  );

  const notCovered = files.filter((_, index) => byFile[index] === null);
  if (notCovered.length === files.length) throw new Error("No file was read.");
  return { bugs: byFile.flatMap((bugs) => bugs ?? []).filter((it) => it.status !== "refuted"), notCovered };
}
