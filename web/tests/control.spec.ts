import { button, confirm, editor, expect, expectAccessible, expectStatus, showView, test } from "./support/test.ts";

const TWO_STEPS = `const first = await agent("step one", { label: "one" });
return [first, await agent("step two", { label: "two" })];`;

test("each kind of checkpoint is answered", async ({ page, open, server }) => {
  const id = await server.run(`return [
    await checkpoint("Go on?"),
    await checkpoint("Which one?", { choices: ["left", { side: "right" }] }),
    await checkpoint("What name?", { kind: "input" }),
  ];`);
  await open(`/runs/${id}/result`);
  await expectStatus(page, "Needs an answer");
  await expectAccessible(page);
  await button(page, "No").click();
  await button(page, '{"side":"right"}').click();
  await page.getByLabel("Your answer").fill("42");
  await button(page, "Answer").click();
  await expectStatus(page, "Completed");
  expect((await server.request(`/runs/${id}/report`)).result).toEqual([false, { side: "right" }, "42"]);
});

test("a run is paused and continued from the keyboard", async ({ page, open, server }) => {
  const release = server.model.hold("step one");
  await open(`/runs/${await server.run(TWO_STEPS)}`);
  await expect(page.getByRole("link", { name: /Working one/ })).toBeVisible();
  await page.keyboard.press("p");
  await expectStatus(page, "Pausing");
  release();
  await expectStatus(page, "Paused");
  expect(server.model.timesAsked("step two")).toBe(0);
  await page.keyboard.press("p");
  await expectStatus(page, "Completed");
  expect(server.model.timesAsked("step one")).toBe(1);
});

test("a run is stopped, resumed, re-run from an agent, edited and deleted", async ({ page, open, server }) => {
  const { model } = server;
  const dialog = page.getByRole("dialog");
  async function resume(reused: number) {
    const before = page.url();
    await expect(dialog).toContainText(`${reused} reused`);
    await confirm(page, "Resume");
    await expect(page).not.toHaveURL(before);
    await expectStatus(page, "Completed");
  }

  const release = model.hold("step two");
  await open(`/runs/${await server.run(TWO_STEPS)}`);
  await expect.poll(() => model.timesAsked("step two")).toBe(1);
  await button(page, "Stop").click();
  await confirm(page, "Stop");
  await expectStatus(page, "Stopped");
  release();

  await button(page, "Resume").click();
  await expect(dialog).toContainText("1 to run first");
  await expectAccessible(page);
  await resume(1);
  await expect(page.getByRole("link", { name: /Reused one/ })).toBeVisible();
  expect([model.timesAsked("step one"), model.timesAsked("step two")]).toEqual([1, 2]);

  await page.getByRole("link", { name: /Done two/ }).click();
  await button(page, "Re-run from here").click();
  await resume(1);
  expect([model.timesAsked("step one"), model.timesAsked("step two")]).toEqual([1, 3]);

  await page.getByRole("link", { name: "Edit" }).click();
  await editor(page).press("ControlOrMeta+End");
  await page.keyboard.press("Backspace");
  await page.keyboard.insertText('.concat(await agent("step three"));');
  await button(page, "Preview the resume").click();
  await resume(2);
  expect([model.timesAsked("step two"), model.timesAsked("step three")]).toEqual([3, 1]);

  await button(page, "Delete the run").click();
  await confirm(page, "Delete");
  await expect(page.getByRole("region", { name: "Runs" }).getByRole("link")).toHaveCount(3);
});

test("an agent is restarted, sent a message and cancelled", async ({ page, open, server }) => {
  const { model } = server;
  const release = model.hold("step one");
  model.hold("step two");
  await open(`/runs/${await server.run(TWO_STEPS)}?agent=1`);
  await expect.poll(() => model.timesAsked("step one")).toBe(1);
  await button(page, "Restart").click();
  await confirm(page, "Restart the agent");
  await expect.poll(() => model.timesAsked("step one")).toBe(2);

  await page.getByLabel("Message").fill("Mind the gap");
  await button(page, "Send").click();
  await expect(page.getByText("Sent.")).toBeVisible();
  release();
  await expect(page.getByRole("region", { name: "Transcript" })).toContainText("Mind the gap");

  await button(page, "Next agent").click();
  await button(page, "Cancel").click();
  await confirm(page, "Cancel the agent");
  await expectStatus(page, "Completed with 1 failure");
  await showView(page, "Result");
  await expect(page.locator(".failure")).toContainText("AGENT_CANCELLED");
});
