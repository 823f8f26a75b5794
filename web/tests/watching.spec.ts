import { button, confirm, expect, expectAccessible, expectStatus, showView, test } from "./support/test.ts";

test("a run is watched in every view", async ({ page, open, server }) => {
  const { model } = server;
  model.answer = ({ said, turn }) => {
    if (said.includes("doomed")) return { status: 400, text: "No such thing" };
    if (!said.includes("Fix the notes") || turn > 0) return { text: "It is **fixed**." };
    return {
      reasoning: "An edit will do.",
      tool: ["edit", { path: "notes.txt", old_string: "second", new_string: "better" }],
    };
  };
  const release = model.hold("Fix the notes");
  await open("/");
  await server.run(
    `phase("Fix");
    log("starting");
    await parallel([
      () => agent("Fix the notes", { label: "fixer", isolation: "worktree" }),
      () => agent("doomed", { label: "loser", retries: 1 }),
    ]);
    phase("Report");
    return { report: await agent("Report", { label: "reporter", model: "local/small" }) };`,
    { concurrency: 1, maxCost: 2 },
  );
  await page.getByRole("link", { name: /sample.*Running/ }).click();
  await expect(page.getByRole("link", { name: /Queued loser.*Waiting for/ })).toBeVisible();
  await page.getByRole("link", { name: /Working fixer/ }).click();
  const transcript = page.getByRole("region", { name: "Transcript" });
  await expect(transcript).toContainText("Fix the notes");
  release();
  await expect(transcript.locator(".diff")).toContainText("+better");
  await expect(transcript.locator("strong", { hasText: "fixed" })).toBeVisible();
  await expectStatus(page, "Completed with 1 failure");
  await expectAccessible(page);

  await page.getByRole("link", { name: "line 5" }).click();
  await expect(page.locator(".cm-activeLine")).toContainText("Fix the notes");
  await page.keyboard.press("Escape");
  await expect(transcript).toHaveCount(0);

  const views = {
    Timeline: page.locator('li [data-span="retried"]'),
    Agents: page.getByRole("link", { name: /Failed loser.*No such thing/ }),
    Result: page.getByText("AGENT_EXECUTION_ERROR"),
    Changes: page.getByText("+better line"),
    Cost: page.getByRole("row", { name: /local\/small.*\$0\.002/ }),
    Logs: page.getByText("starting"),
    Events: page.getByText("Retried"),
  };
  for (const [index, [view, proof]] of Object.entries(views).entries()) {
    await page.emulateMedia({ colorScheme: index % 2 ? "light" : "dark" });
    await showView(page, view);
    await expect(proof).toBeVisible();
    await expectAccessible(page);
  }

  await showView(page, "Changes");
  await button(page, "Discard").click();
  await confirm(page, "Discard");
  await expect(page.getByText("No kept branches")).toBeVisible();

  await page.getByRole("link", { name: "Fleet" }).click();
  await expect(page.getByRole("table", { name: "Workers" })).toContainText("Ready");
  await expectAccessible(page);
});

test("runs and a wide fan-out are searched from the keyboard, and the address keeps the view", async ({
  page,
  open,
  server,
}) => {
  await server.run('throw new Error("out of ideas");', {}, "broken");
  await server.run(
    'await parallel(Array.from({ length: 3000 }, (_, i) => () => agent("x" + i, { label: "file-" + i })));',
    { dryRun: true, maxAgents: 3000 },
    "wide",
  );
  await open("/");
  const runs = page.getByRole("region", { name: "Runs" }).getByRole("link");
  await expect(runs).toHaveText([/wide.*Completed.*3,000 \/ 3,000/, /broken.*Failed.*out of ideas/]);
  await expectAccessible(page);
  await page.keyboard.type("/wide");
  await expect(runs).toHaveCount(1);
  for (const key of ["Enter", "j", "Enter"]) await page.keyboard.press(key);

  await page.getByRole("link", { name: "List all 3,000 agents" }).click();
  await page.goto(`${page.url()}&agent=2500`);
  await expect(page.getByRole("link", { name: /file-2499/ })).toBeInViewport();
  await page.getByLabel("Search agents").fill("file-2999");
  await page.getByRole("link", { name: /file-2999/ }).click();
  const divider = page.getByRole("separator");
  await divider.press("ArrowLeft");
  const position = await divider.getAttribute("aria-valuenow");
  await button(page, "Theme: system").click();

  await page.reload();
  await expect(page.getByRole("region", { name: "Agents" }).getByRole("link")).toHaveCount(1);
  await expect(page.getByRole("region", { name: "Transcript" })).toContainText("x2999");
  await expect(divider).toHaveAttribute("aria-valuenow", String(position));
  await expect(button(page, "Theme: light")).toBeVisible();
});

test("the page says when it is cut off, and catches up without repeating itself", async ({
  page,
  open,
  server,
  expectedErrors,
}) => {
  expectedErrors.push(/net::ERR_/);
  const release = server.model.hold("slow");
  const id = await server.run('log("before"); await agent("slow"); await agent("next"); log("after");');
  await open(`/runs/${id}/logs`);
  await button(page, "Pause").click();
  await expectStatus(page, "Pausing");
  release();
  await expectStatus(page, "Paused");
  await server.kill();
  await expect(page.getByText("Reconnecting")).toBeVisible();
  await server.start();
  await expect(page.getByText("Reconnecting")).toHaveCount(0);
  await button(page, "Continue").click();
  await expectStatus(page, "Completed");
  await expect(page.locator(".feed-line", { hasText: /^[\d:]+Log/ })).toHaveText([/before/, /after/]);
});
