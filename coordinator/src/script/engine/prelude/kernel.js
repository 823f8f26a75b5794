// Gives each workflow its globals and starts it. It returns the functions that the engine calls.

/**
 * The engine's functions. No script can reach this object.
 * @typedef {object} Host
 * @property {string} cwd
 * @property {number} traceFrames How many frames an error's stack holds.
 * @property {(name: string) => (host: Host) => any} compile Compiles a file of this folder.
 * @property {(name: string) => any} load What a file of this folder provides, compiled on first use.
 * @property {(...parts: unknown[]) => void} log
 * @property {() => number | undefined} total
 * @property {() => number} spent
 * @property {() => number} lastCall The number of the latest call.
 * @property {(firstCall: number) => void} acceptLimit Refusals from this call up to the latest are not failures.
 * @property {(error: unknown, label: string, origin: Error) => boolean} absorb Whether an error ends only its item.
 * @property {(message: string) => TypeError} misuse
 * @property {(what: string, expected: string, value: unknown) => TypeError} wrong
 * @property {typeof String.prototype.localeCompare} localeCompare
 * @property {(input: unknown, base: unknown) => Record<string, string> | undefined} parseUrl
 * @property {(href: string, part: string, value: unknown) => Record<string, string> | undefined} changeUrl
 * @property {(query: string) => [string, string][]} decodeQuery
 * @property {(text: string) => string} encodeQueryPart
 */

/** @param {Host} host */
export default function kernel(host) {
  // Taken now, so that a script that replaces them still has its errors reported.
  const [NativeError, NativeTypeError] = [Error, TypeError];
  const { assign, defineProperty, freeze, getOwnPropertyDescriptor } = Object;
  const seals = new WeakMap();
  const seal = seals.set.bind(seals);

  const setTraceFrames = getOwnPropertyDescriptor(Error, "stackTraceLimit").set.bind(Error);
  setTraceFrames(host.traceFrames);
  // The engine reads stack traces, so a script may not change their form.
  delete Error.stackTraceLimit;
  delete Error.prepareStackTrace;

  const loaded = { __proto__: null };
  host.load = (name) => {
    loaded[name] ??= host.compile(name)(host);
    return loaded[name];
  };
  host.load("builtins");

  const { cwd, log } = host;
  const shared = {
    cwd,
    log,
    parallel: (thunks) => host.load("combinators").parallel(thunks),
    pipeline: (items, ...stages) => host.load("combinators").pipeline(items, stages),
    loopUntilDry: (options) => host.load("combinators").loopUntilDry(options),
    retry: (thunk, options) => host.load("combinators").retry(thunk, options),
    gate: (thunk, validator, options) => host.load("combinators").gate(thunk, validator, options),
    process: freeze({ cwd: () => cwd, env: freeze({}) }),
    console: {
      log,
      info: log,
      debug: log,
      warn: (...parts) => log("[warn]", ...parts),
      error: (...parts) => log("[error]", ...parts),
    },
    budget: freeze({
      get total() {
        return host.total() ?? null;
      },
      spent: () => host.spent(),
      remaining: () => Math.max(0, (host.total() ?? Infinity) - host.spent()),
    }),
  };

  /** Runs a compiled script. `own` holds the globals that the engine made for it alone. */
  async function launch(script, own, isChild, returned, threw) {
    try {
      const { agent, args } = own;
      const globals = assign(own, shared, {
        verify: (item, options) => host.load("helpers").verify(agent, item, options),
        judgePanel: (attempts, options) => host.load("helpers").judgePanel(agent, attempts, options),
        completenessCheck: (task, results) => host.load("helpers").completenessCheck(agent, task, results),
      });
      if (!isChild) {
        // Through `globalThis.workflow` a child could nest further.
        const { workflow: _, ...rest } = globals;
        assign(globalThis, rest);
      }
      const callDefault = (main) => {
        if (typeof main !== "function") throw host.wrong("The default export", "a function", main);
        return main(args);
      };
      returned(await script(globals, callDefault)());
    } catch (error) {
      threw(error);
    }
  }

  /** Makes one of Convoke's own errors. */
  function error(code, message, sealed, stack, agentLabel) {
    const isMisuse = code === "INVALID_ARGUMENT";
    const made = isMisuse ? new NativeTypeError(message) : new NativeError(message);
    const set = (key, value, enumerable) =>
      defineProperty(made, key, { __proto__: null, value, enumerable, writable: true, configurable: true });
    if (!isMisuse) set("name", "WorkflowError", false);
    set("code", code, true);
    // A recoverable failure is not thrown: it resolves to null.
    set("recoverable", false, true);
    if (agentLabel !== undefined) set("agentLabel", agentLabel, true);
    seal(made, sealed);
    if (stack !== undefined) set("stack", stack, false);
    return made;
  }

  return {
    __proto__: null,
    Error,
    launch,
    error,
    compose: (first, second) => (value) => second(first(value)),
    sealOf: seals.get.bind(seals),
    setTraceFrames,
    traceOf: getOwnPropertyDescriptor(Error.prototype, "stack").get,
  };
}
