import { button, expect, expectAccessible, expectStatus, showView, test } from "./support/test.ts";

test("a search and a filter reach past the newest runs", async ({ page, open, server }) => {
  await server.run('await checkpoint("Still there?");', {}, "ancient");
  for (let batch = 0; batch < 50; batch++) await Promise.all(Array.from({ length: 10 }, () => server.run("return 1;")));
  await open("/");
  const runs = page.getByRole("region", { name: "Runs" }).getByRole("link");
  await expect(page.getByRole("button", { name: "Show older runs" })).toBeVisible();
  await page.getByLabel("Search runs").fill("ancient");
  await expect(runs).toHaveText([/ancient/]);
  await open("/?status=waiting");
  await expect(runs).toHaveText([/ancient.*Needs an answer/]);
});

test("a cool-down shows on the run and on the fleet", async ({ page, open, server }) => {
  server.model.answer = () => ({ status: 429, retryAfter: 200, text: "Slow down" });
  await open(`/runs/${await server.run('await agent("x");')}`);
  await expect(page.locator(".run-progress")).toHaveText(/0 \/ 1\s+· 1 waiting$/);
  await page.getByRole("link", { name: "Fleet" }).click();
  await expect(page.getByRole("table", { name: "Providers" })).toContainText("Cooling down for");
  await expectAccessible(page);
});

test("a run that is out of quota says so, and offers nothing that would be refused", async ({ page, open, server }) => {
  server.model.answer = () => ({ status: 402, text: "No credit" });
  await open(`/runs/${await server.run('await agent("x");')}?agent=1`);
  await expectStatus(page, "Out of quota");
  await expect(page.locator(".run-head")).toContainText("No credit");
  await expect(page.getByText("Scroll to read all of it.")).toHaveCount(0);
  await expect(page.getByText("Continue the run to message")).toBeVisible();
  await expectAccessible(page);
  server.model.answer = () => ({ text: "Fine." });
  await button(page, "Continue").click();
  await expectStatus(page, "Completed");
});

test("a long question keeps its answers in view, and outlasts its server", async ({
  page,
  open,
  server,
  expectedErrors,
}) => {
  expectedErrors.push(/net::ERR_/);
  await open(`/runs/${await server.run('return { go: await checkpoint("- a step\\n".repeat(80)) };')}`);
  await expect(page.getByRole("region", { name: "Question" }).getByRole("listitem")).toHaveCount(80);
  await expect(page.getByText("Scroll to read all of it.")).toBeVisible();
  await expect(button(page, "Yes")).toBeInViewport({ ratio: 1 });
  await expectAccessible(page);
  await server.kill();
  await server.start();
  await button(page, "Yes").click();
  await expectStatus(page, "Completed");
  await showView(page, "Result");
  await expect(page.getByRole("region", { name: "Result" })).toContainText("true");
});
