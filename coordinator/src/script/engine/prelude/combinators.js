// The globals that arrange a script's own functions: side by side, in stages, or over and over.

const LIMIT_CODES = ["AGENT_LIMIT_EXCEEDED", "TOKEN_BUDGET_EXHAUSTED", "COST_LIMIT_EXCEEDED"];

/** @param {import("./kernel.js").Host} host */
export default function combinators(host) {
  /** @param {string} what @param {unknown} value */
  function needFunction(what, value) {
    if (typeof value !== "function") throw host.wrong(what, "a function", value);
  }

  /**
   * A count of at least 1. A numeric string will do, since `key=value` arguments are strings.
   * @param {string} what @param {unknown} value @param {number} fallback
   */
  function count(what, value, fallback) {
    const number = Number(value ?? fallback);
    if (Number.isNaN(number)) throw host.wrong(what, "a number", value);
    return Math.max(1, Math.floor(number));
  }

  /**
   * Starts `work` on every item, and resolves to the results in order. Leaner for each item than `Promise.all`.
   * @template T
   * @param {string} name @param {T[]} items @param {(item: T, index: number) => unknown} work
   * @returns {Promise<unknown[]>}
   */
  function fanOut(name, items, work) {
    const origin = new Error();
    const { promise, resolve, reject } = Promise.withResolvers();
    // Each result takes the place of its item, which frees the item early.
    const results = items;
    let open = items.length;
    function done(value) {
      results[this] = value;
      if (--open === 0) resolve(results);
    }
    function failed(error) {
      if (host.absorb(error, `${name}[${this}]`, origin)) done.call(this, null);
      else reject(error);
    }
    if (open === 0) resolve(results);
    for (let index = 0; index < items.length; index++) {
      const item = items[index];
      results[index] = null;
      try {
        Promise.resolve(work(item, index)).then(done.bind(index), failed.bind(index));
      } catch (error) {
        failed.call(index, error);
      }
    }
    return promise;
  }

  /** @param {(() => unknown)[]} thunks */
  async function parallel(thunks) {
    if (!Array.isArray(thunks)) throw host.wrong("parallel()'s argument", "an array of functions", thunks);
    const index = thunks.findIndex((thunk) => typeof thunk !== "function");
    if (thunks[index] instanceof Promise) {
      throw host.misuse(
        `parallel() takes functions, but item ${index} is a promise. Write () => agent(…) in place of agent(…).`,
      );
    }
    if (index >= 0) needFunction(`Item ${index} of parallel()`, thunks[index]);
    return await fanOut("parallel", [...thunks], (thunk) => thunk());
  }

  /** @param {unknown[]} items @param {((previous: unknown, item: unknown, index: number) => unknown)[]} stages */
  async function pipeline(items, stages) {
    if (!Array.isArray(items)) throw host.wrong("pipeline()'s first argument", "an array", items);
    for (const [index, stage] of stages.entries()) needFunction(`Stage ${index + 1} of pipeline()`, stage);
    return await fanOut("pipeline", [...items], async (item, index) => {
      let value = item;
      for (let next = 0; next < stages.length; next++) {
        const stage = stages[next];
        value = await stage(value, item, index);
      }
      return value;
    });
  }

  /**
   * @param {{ round: (index: number) => unknown, key?: (item: unknown) => unknown, consecutiveEmpty?: number,
   *   maxRounds?: number }} options
   */
  async function loopUntilDry(options) {
    const round = options?.round;
    needFunction("loopUntilDry()'s round", round);
    const key = options.key ?? JSON.stringify;
    needFunction("loopUntilDry()'s key", key);
    const consecutiveEmpty = count("consecutiveEmpty", options.consecutiveEmpty, 2);
    const maxRounds =
      options.maxRounds <= 0 && options.maxRounds !== null ? 0 : count("maxRounds", options.maxRounds, 50);
    const found = new Map();
    for (let index = 0, dry = 0; index < maxRounds && dry < consecutiveEmpty; index++) {
      const firstCall = host.lastCall() + 1;
      let items;
      try {
        items = await round(index);
      } catch (error) {
        if (!LIMIT_CODES.includes(error?.code)) throw error;
        host.log(`loopUntilDry stopped in round ${index + 1} with ${found.size} found: ${error.message}`);
        host.acceptLimit(firstCall);
        break;
      }
      const before = found.size;
      for (const item of Array.isArray(items) ? items : []) {
        if (item === null || item === undefined) continue;
        const id = key(item);
        if (!found.has(id)) found.set(id, item);
      }
      dry = found.size === before ? dry + 1 : 0;
    }
    return [...found.values()];
  }

  /**
   * @param {(index: number) => unknown} thunk
   * @param {{ attempts?: number, until?: (result: any) => unknown }} [options]
   */
  async function retry(thunk, options) {
    needFunction("retry()'s first argument", thunk);
    const until = options?.until ?? (() => true);
    needFunction("retry()'s until", until);
    const attempts = count("attempts", options?.attempts, 3);
    let result;
    for (let index = 0; index < attempts; index++) {
      result = await thunk(index);
      if (await until(result)) break;
    }
    return result;
  }

  /**
   * @param {(feedback: unknown, index: number) => unknown} thunk
   * @param {(value: any) => any} validator Gives `{ ok, feedback }`, or a promise of it.
   * @param {{ attempts?: number }} [options]
   */
  async function gate(thunk, validator, options) {
    needFunction("gate()'s first argument", thunk);
    needFunction("gate()'s validator", validator);
    const attempts = count("attempts", options?.attempts, 3);
    let value;
    let verdict;
    for (let index = 0; index < attempts; index++) {
      value = await thunk(verdict?.feedback, index);
      verdict = await validator(value);
      if (verdict?.ok) return { ok: true, value, attempts: index + 1 };
    }
    return { ok: false, value, attempts };
  }

  return { count, parallel, pipeline, loopUntilDry, retry, gate };
}
