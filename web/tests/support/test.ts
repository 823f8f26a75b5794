import { AxeBuilder } from "@axe-core/playwright";
import { test as base, expect, type Page } from "@playwright/test";
import { Server } from "./server.ts";

export { expect };

interface Fixtures {
  /** The server coordinates a team, on a Redis of its own and with no worker yet. */
  team: boolean;
  server: Server;
  /** Opens a path of the console, as the admin unless another token is given. */
  open: (path: string, token?: string) => Promise<void>;
  /** Console errors that the test provokes. Any other fails it, as does a request to another server. */
  expectedErrors: RegExp[];
}

export const test = base.extend<Fixtures>({
  team: [false, { option: true }],
  server: async ({ team }, use) => {
    const server = await Server.create(team);
    await use(server);
    await server.remove();
  },
  open: ({ page, server }, use) =>
    use(async (path, token = server.token) => {
      const url = new URL(path, server.url);
      url.searchParams.set("token", token);
      await page.goto(url.href);
    }),
  expectedErrors: [
    async ({ page, server }, use) => {
      const [errors, expected]: [string[], RegExp[]] = [[], []];
      page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
      page.on("pageerror", (error) => errors.push(error.message));
      page.on(
        "request",
        (request) => request.url().startsWith(`${server.url}/`) || errors.push(`requested ${request.url()}`),
      );
      await use(expected);
      await page.close();
      expect(errors.filter((error) => !expected.some((pattern) => pattern.test(error)))).toEqual([]);
    },
    { auto: true },
  ],
});

export async function expectAccessible(page: Page) {
  await expect(page.getByRole("status", { name: "Loading" })).toHaveCount(0);
  const { violations } = await new AxeBuilder({ page })
    .setLegacyMode()
    .options({ resultTypes: ["violations"] })
    .analyze();
  const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
  expect(serious.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`))).toEqual(
    [],
  );
}

export const expectStatus = (page: Page, status: string) =>
  expect(page.locator(".run-head").getByRole("status")).toHaveText(status);

export const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true });

/** Waits for the dialog to close too, since until then the page behind it ignores what is typed. */
export async function confirm(page: Page, name: string) {
  await page.getByRole("dialog").getByRole("button", { name, exact: true }).click();
  await expect(page.getByRole("dialog")).toHaveCount(0);
}

export const showView = (page: Page, name: string) =>
  page.getByRole("navigation", { name: "Views" }).getByRole("link", { name }).click();

export const editor = (page: Page) => page.getByRole("textbox", { name: "Script" });

export async function write(page: Page, script: string) {
  await editor(page).press("ControlOrMeta+a");
  await page.keyboard.insertText(script);
}
