import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { button, confirm, expect, expectAccessible, expectStatus, showView, test } from "./support/test.ts";

test.use({ team: true });

test("a team's call waits for a worker, whose edits are shown and who is drained", async ({ page, open, server }) => {
  server.model.answer = ({ turn }) =>
    turn > 0 ? { text: "Written." } : { tool: ["write", { path: "new.txt", content: "fresh\n" }] };
  await open("/fleet");
  await expect(page.getByText("No worker has joined")).toBeVisible();
  const first = server.addWorker("first");
  const left = once(first, "exit");
  await expect(page.getByRole("row", { name: /first.*Ready/ })).toBeVisible();

  const script = join(server.home, "write.js");
  writeFileSync(
    script,
    `export const meta = { name: "write", description: "Writes a file" };
    await checkpoint("Start?");
    return agent("Write a file", { label: "writer" });`,
  );
  const { runId } = server.command("run", script, "--detach");
  await button(page, "Drain").click();
  await confirm(page, "Drain");
  expect(await left).toEqual([0, null]);

  await open(`/runs/${runId}`);
  await button(page, "Yes").click();
  await expect(page.getByRole("link", { name: /writer.*Waiting for a free worker/ })).toBeVisible();
  await page.getByRole("link", { name: "Fleet" }).click();
  await expect(page.getByRole("table", { name: "Queues" })).toContainText("native/local");
  await expectAccessible(page);
  await page.goBack();

  server.addWorker("second");
  await expectStatus(page, "Completed");
  await showView(page, "Changes");
  await expect(page.getByText("+fresh")).toBeVisible();
});
