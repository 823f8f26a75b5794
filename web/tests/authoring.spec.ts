import { readFileSync } from "node:fs";
import { join } from "node:path";

import {
  button,
  confirm,
  editor,
  expect,
  expectAccessible,
  expectStatus,
  showView,
  test,
  write,
} from "./support/test.ts";

const META = 'export const meta = { name: "greet", description: "Says hello" };\n';
const SCRIPT = `${META}phase("Greet");
for (const name of args.names) {
  await agent("Greet " + name, { label: name });
}
return agent("Sum up", { label: "summary" });`;

test("a script is written with completion, inline errors and an outline, and then run", async ({
  page,
  open,
  server,
}) => {
  await open("/");
  await expect(page.getByText("No runs yet")).toBeVisible();
  await page.getByRole("link", { name: "New run" }).click();

  await write(page, `${META}await pipel`);
  await page.keyboard.press("Control+Space");
  await expect(page.getByRole("option", { name: /^pipeline/ })).toBeVisible();
  await write(page, `${META}await `);
  await page.keyboard.type('agent("x", { isol');
  await expect(page.getByRole("option", { name: "isolation" })).toBeVisible();

  await write(page, `${META}\nconst a = ;`);
  await expect(page.getByRole("button", { name: /^Line 3/ })).toBeVisible();
  await expect(page.locator(".cm-lintRange-error")).toHaveText(";");

  await write(page, SCRIPT);
  await expect(page.getByText("No problems")).toBeVisible();
  const outline = page.getByRole("region", { name: "Outline of the script" });
  await expect(outline.locator("[data-dynamic]")).toHaveText([/loop/, /agent/]);
  await outline.getByRole("button", { name: /Greet/ }).first().click();
  await expect(page.locator(".cm-activeLine")).toHaveText('phase("Greet");');
  await page.getByLabel("Arguments").fill('{"names": ["north", "south"]}');
  await expectAccessible(page);

  await button(page, "Dry run").click();
  await expectStatus(page, "Completed");
  await expect(page.getByText("Dry run", { exact: true })).toBeVisible();
  expect(server.model.asked).toEqual([]);

  // The draft outlives the page.
  await open("/new");
  await expect(editor(page)).toContainText("Sum up");
  await editor(page).press("ControlOrMeta+Enter");
  await expectStatus(page, "Completed");
  await showView(page, "Result");
  await expect(page.getByRole("region", { name: "Result" })).toContainText("Fine.");
  expect(server.model.timesAsked("Greet south")).toBe(1);
});

test("a run that is refused says why, and keeps the script", async ({ page, open, expectedErrors }) => {
  expectedErrors.push(/status of 400/);
  await open("/new");
  await page.getByLabel("Arguments").fill("{broken");
  await button(page, "Run").click();
  await expect(page.getByRole("alert")).toContainText("JSON");
  await expect(editor(page)).toContainText("second-opinion");
});

test("a workflow is saved to either scope, with a warning before it overwrites", async ({ page, open, server }) => {
  const saved = () => readFileSync(join(server.project, ".convoke/workflows/greet.js"), "utf8");
  await open("/new");
  await write(page, SCRIPT);
  await expect(page.getByText("No problems · 2 agent calls")).toBeVisible();
  await expect(page.getByRole("button", { name: /summary/ })).toBeVisible();
  await button(page, "Save").click();
  await confirm(page, "Save");
  await expect(page.getByText("Saved as greet")).toBeVisible();
  expect(saved()).toContain("Sum up");

  await write(page, SCRIPT.replace("Sum up", "Conclude"));
  await button(page, "Save").click();
  await expect(page.getByRole("alert")).toContainText("Saving replaces it");
  await expectAccessible(page);
  await page.getByRole("radio", { name: "Personal" }).check();
  await expect(page.getByRole("alert")).toHaveCount(0);
  await confirm(page, "Save");
  expect(saved()).toContain("Sum up");

  await button(page, "Save").click();
  await confirm(page, "Overwrite");
  await expect.poll(saved).toContain("Conclude");

  await page.getByLabel("Workflow", { exact: true }).selectOption("builtin:deep-research");
  await expect(editor(page)).toContainText("deep-research");
  await page.getByLabel("Workflow", { exact: true }).selectOption("project:greet");
  await expect(editor(page)).toContainText("Conclude");
  await write(page, "oops");
  await button(page, "Discard edits").click();
  await confirm(page, "Discard");
  await expect(editor(page)).toContainText("Conclude");
});
