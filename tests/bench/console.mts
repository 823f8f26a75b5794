// Measures the console in Chromium, and holds each figure against its target. See docs/performance.md.

import { button, expect, expectStatus, showView, test } from "../../web/tests/support/test.ts";

/** Once it is answered, makes this many calls of 2 KB in two phases. */
const fanOut = (calls: number) => `
  await checkpoint("Start?");
  for (const title of ["Find", "Check"]) {
    phase(title);
    const prompt = (index) => title + index + " word".repeat(400);
    await parallel(Array.from({ length: ${calls / 2} }, (_, index) => () => agent(prompt(index), { label: "file-" + index })));
  }`;

const options = (calls: number, concurrency: number, dryRunDelayMs: number) => ({
  dryRun: true,
  dryRunDelayMs,
  concurrency,
  maxAgents: calls + 1,
});

function report(name: string, value: number, unit: string, target: number) {
  console.log(`${name}: ${Math.round(value)} ${unit} (target ${target})`);
  expect.soft(value, name).toBeLessThan(target);
}

const patiently = { timeout: 300_000 };

for (const calls of [10_000, 100_000]) {
  test(`opening a run of ${calls.toLocaleString("en")} agents`, async ({ browser, server }) => {
    const id = await server.run(fanOut(calls), options(calls, 64, 0));
    const run = () => server.request(`/runs/${id}/report`);
    await expect.poll(async () => (await run()).questions.length).toBe(1);
    await server.request(`/runs/${id}/answer`, { answer: true });
    await expect.poll(async () => (await run()).status, patiently).toBe("completed");

    const times: number[] = [];
    for (let round = 0; round < 5; round++) {
      // A new context has an empty cache.
      const page = await browser.newPage();
      await page.goto(`${server.url}/runs/${id}?token=${server.token}`, { waitUntil: "commit" });
      const drawn = await page.waitForFunction(
        (label) => {
          const graph = document.querySelector(".canvas[data-ready=true]");
          return graph?.textContent?.split(label).length === 3 && performance.now();
        },
        `List all ${(calls / 2).toLocaleString("en")} agents`,
      );
      times.push(Number(await drawn.jsonValue()));
      await page.close();
    }
    report(
      "From navigation to the drawn graph, median of 5",
      times.sort((a, b) => a - b)[2] ?? Number.NaN,
      "ms",
      calls / 10,
    );
  });
}

test("the longest task while 10,000 agents run", async ({ page, open, server }) => {
  await open(`/runs/${await server.run(fanOut(10_000), options(10_000, 64, 150))}`);
  await expectStatus(page, "Needs an answer");
  const tasks = await page.evaluateHandle(() => {
    const durations: number[] = [];
    new PerformanceObserver((list) => durations.push(...list.getEntries().map((task) => task.duration))).observe({
      type: "longtask",
    });
    return durations;
  });
  await button(page, "Yes").click();
  for (const view of ["Graph", "Timeline", "Agents", "Events", "Graph"]) {
    await expectStatus(page, "Running");
    await showView(page, view);
    await page.waitForTimeout(3500);
  }
  await expect(page.locator(".run-head").getByRole("status")).toHaveText("Completed", patiently);
  report("Longest main-thread task (0 is none over 50 ms)", Math.max(0, ...(await tasks.jsonValue())), "ms", 100);
});

test("bytes streamed for 1,000 agents", async ({ page, open, server }) => {
  const network = await page.context().newCDPSession(page);
  const requests = new Set<string>();
  let bytes = 0;
  network.on(
    "Network.requestWillBeSent",
    ({ requestId, request }) => request.url.includes("/api/") && requests.add(requestId),
  );
  network.on("Network.dataReceived", ({ requestId, dataLength }) => {
    if (requests.has(requestId)) bytes += dataLength;
  });
  await network.send("Network.enable");
  await open(`/runs/${await server.run(fanOut(1000), options(1000, 8, 250))}`);
  await button(page, "Yes").click();
  await expect(page.locator(".run-head").getByRole("status")).toHaveText("Completed", patiently);
  report("Received from the API, uncompressed", bytes / 1000, "KB", 1000);
});
