import { button, expect, expectAccessible, expectStatus, showView, test } from "./support/test.ts";

test("the token leaves the address, and a wrong one leads to signing in", async ({
  page,
  open,
  server,
  expectedErrors,
}) => {
  expectedErrors.push(/status of 40[14]/);
  await open("/runs/none-such", "not-the-token");
  await expect(page.getByRole("alert")).toContainText("does not know that token");
  expect(page.url()).toBe(`${server.url}/runs/none-such`);
  await expectAccessible(page);
  await page.getByLabel("Token").fill(` ${server.token} `);
  await button(page, "Sign in").click();
  await expect(page.getByRole("alert")).toContainText("none-such");
  await button(page, "Sign out").click();
  await page.reload();
  await expect(page.getByLabel("Token")).toBeVisible();
});

test("a viewer sees a run and none of its controls, until the token is revoked", async ({
  page,
  open,
  server,
  expectedErrors,
}) => {
  const { token } = server.command("tokens", "create", "guest", "--role", "viewer");
  server.model.hold("slow");
  const id = await server.run('await Promise.all([agent("slow"), checkpoint("Ship it?")]);');
  const controls = /^(Pause|Stop|Edit|Delete the run|Save the script|Yes|Send|Restart|Cancel|Write|New run)$/;
  const offered = page.getByRole("button", { name: controls }).or(page.getByRole("link", { name: controls }));

  await open(`/runs/${id}?agent=1`);
  await expect(button(page, "Stop")).toBeVisible();
  await open(`/runs/${id}?agent=1`, token);
  await expect(page.getByText("Ship it?")).toBeVisible();
  await expect(page.getByRole("region", { name: "Transcript" })).toContainText("slow");
  await expect(offered).toHaveCount(0);
  await page.getByRole("link", { name: "Runs" }).click();
  await expect(page.getByRole("link", { name: /sample/ })).toBeVisible();
  await expect(offered).toHaveCount(0);

  expectedErrors.push(/status of 401/);
  server.command("tokens", "revoke", "guest");
  await expect(page.getByLabel("Token")).toBeVisible();
});

test("what a model or a script says stays text", async ({ page, open, server }) => {
  const tag = '<img src="/nothing" onerror="document.title=1">';
  const text = `${tag}\n\n<script>document.title=1</script>\n\n![pixel](${server.url}/pixel.png) [run](javascript:document.title=1) [api](/api/state)\n\n${"*".repeat(3000)}deep${"*".repeat(3000)}\n\n${"- ".repeat(2000)}`;
  server.model.answer = () => ({ text });
  const id = await server.run(`phase(args); log(args); return agent(args, { label: args });`, { args: tag });
  await open(`/runs/${id}?agent=1`);
  await expectStatus(page, "Completed");
  const transcript = page.getByRole("region", { name: "Transcript" });
  await expect(transcript.getByRole("link")).toHaveText(["[image: pixel]"]);
  await expect(transcript).toContainText("<script>document.title=1</script>");
  await expect(transcript.locator("strong", { hasText: "deep" }).first()).toBeVisible();
  await button(page, "Close").click();
  for (const view of ["Graph", "Timeline", "Agents", "Result", "Cost", "Logs"]) {
    await showView(page, view);
    await expect(page.getByRole("main")).toContainText(tag);
    await expect(page.getByRole("main").locator("img, script")).toHaveCount(0);
  }
  await expect(page).toHaveTitle("sample · Convoke");
});
