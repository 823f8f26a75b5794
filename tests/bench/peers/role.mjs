// One process of a peer: `node role.mjs MODULE ROLE OPTIONS`. It prints "ready", and ends with its input.
// The driver's role gives a function, which carries out the plan on each line of input and counts the right results.
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const [module, role, options] = process.argv.slice(2);

const step = async ({ text, delay_ms }) => (delay_ms ? sleep(delay_ms, text) : text);

async function onceUp(attempt) {
  const deadline = Date.now() + 60_000;
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await sleep(100);
    }
  }
}

const carryOut = await (await import(module))[role]({ ...JSON.parse(options), host: "127.0.0.1", step, onceUp });
console.log("ready");
for await (const plan of createInterface(process.stdin)) console.log(await carryOut(JSON.parse(plan)));
process.exit();
