import { defineConfig } from "@playwright/test";
import { launchOptions } from "./tests/support/chromium.ts";

export default defineConfig({
  projects: [
    { name: "tests", testDir: "tests" },
    { name: "bench", testDir: "../tests/bench", testMatch: "console.mts", timeout: 600_000 },
  ],
  forbidOnly: true,
  workers: 1,
  reporter: "list",
  timeout: 120_000,
  expect: { timeout: 20_000 },
  use: { launchOptions, viewport: { width: 1366, height: 768 }, reducedMotion: "reduce", actionTimeout: 20_000 },
});
