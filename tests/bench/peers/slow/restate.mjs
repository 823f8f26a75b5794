// The script is one Restate service, and each step a durable call to another.
import { once } from "node:events";
import { createServer } from "node:http2";
import { inWindow } from "../steps.mjs";

// The SDK uses this, which came with Node.js 22.
Promise.withResolvers ??= () => {
  let settlers;
  const promise = new Promise((resolve, reject) => {
    settlers = { resolve, reject };
  });
  return { promise, ...settlers };
};

// The SDK's `serve` would listen on every interface.
async function host(name, run, options) {
  const restate = await import("@restatedev/restate-sdk");
  const services = [restate.service({ name, handlers: { run } })];
  await once(createServer(restate.createEndpointHandler({ services })).listen(options.port, options.host), "listening");
}

export const worker = (options) => host("step", (_context, data) => options.step(data), options);

export const orchestrator = (options) =>
  host(
    "script",
    (context, plan) => inWindow(plan, (data) => context.serviceClient({ name: "step" }).run(data)),
    options,
  );

export async function driver({ host, admin, ingress, services, onceUp }) {
  async function post(url, body) {
    const headers = { "content-type": "application/json" };
    const response = await fetch(url, { method: "POST", headers, body: JSON.stringify(body) });
    if (!response.ok) throw new Error(`${url}: ${response.status} ${await response.text()}`);
    return response.json();
  }
  const carryOut = (plan) => post(`http://${host}:${ingress}/script/run`, plan);

  for (const port of services) {
    await onceUp(() => post(`http://${host}:${admin}/deployments`, { uri: `http://${host}:${port}` }));
  }
  await onceUp(() => carryOut({ calls: 1, at_once: 1 }));
  return carryOut;
}
