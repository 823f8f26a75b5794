export const meta = {
  name: "implement-and-verify",
  description: "Implement each task in its own worktree, and repair it until an independent check passes",
  phases: [{ title: "Implement" }, { title: "Verify" }],
};

const WORK = {
  type: "object",
  properties: {
    commit: { type: "string", pattern: "^[0-9a-f]{40,64}$", description: "What `git rev-parse HEAD` prints" },
    summary: { type: "string" },
  },
  required: ["commit", "summary"],
};

const REVIEW = {
  type: "object",
  properties: {
    feedback: { type: "string", description: "What you ran, what it printed, and what must change" },
    ok: { type: "boolean", description: "True only if the task is done and you saw the tests pass" },
  },
  required: ["feedback", "ok"],
};

// Each isolated call gets a new checkout of HEAD, so work passes from one agent to the next as a commit.
const implement = (task, label, rejected) =>
  agent(
    `Do the task below, with tests. Change nothing that it does not need. Run the tests, then commit everything.

The task: ${task}${
      rejected
        ? `\n\nBegin with \`git merge --ff-only ${rejected.commit}\`, which is an earlier attempt. Its reviewer said:
${JSON.stringify(rejected.feedback)}`
        : ""
    }`,
    { label, phase: "Implement", isolation: "worktree", schema: WORK },
  );

// A scratch clone lets the reviewer build and test without leaving a branch of its own.
const review = (task, label, commit) =>
  agent(
    `Check someone's work on the task below. Read \`git diff HEAD...${commit}\`, then run the tests in a copy:

dir=$(mktemp -d) && git clone -q --shared "$(git rev-parse --show-toplevel)" "$dir" && cd "$dir" && git checkout -q ${commit} && pwd

Reject it if part of the task is missing, a test fails, or a test was weakened. Fix nothing yourself.

The task: ${task}`,
    { label: `review ${label}`, phase: "Verify", tier: "big", schema: REVIEW, readOnly: true },
  );

async function deliver(task, index) {
  let last;
  for (let attempt = 1; attempt <= 3; attempt++) {
    const label = `task ${index + 1} try ${attempt}`;
    const work = await implement(task, label, last);
    if (!work) return { task, ...last, status: "failed" };
    const verdict = await review(task, label, work.commit);
    last = { label, commit: work.commit, summary: work.summary, feedback: verdict?.feedback };
    // With no verdict there is nothing to repair, and nothing to vouch for.
    if (!verdict) return { task, ...last, status: "unverified" };
    if (verdict.ok) return { task, ...last, status: "verified" };
  }
  return { task, ...last, status: "rejected" };
}

export default async function (args) {
  const tasks = args?.tasks ?? ["Add a test for the least tested public function."];

  const results = await pipeline(tasks, (task, _, index) => deliver(task, index));
  const outcomes = results.map((result, index) => result ?? { task: tasks[index], status: "failed" });
  if (outcomes.every((it) => it.status === "failed")) throw new Error("No task was implemented.");

  // Rejected attempts are kept too, so a bare `convoke apply` would merge them.
  log("Find each verified label in `convoke kept`, and merge it with `convoke apply <id> --agent N`.");
  return outcomes;
}
