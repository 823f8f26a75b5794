// Takes the clock and chance out of the built-ins, and adds the ones that QuickJS lacks.

/** @param {import("./kernel.js").Host} host */
export default function builtins(host) {
  const { defineProperty } = Object;
  const define = (target, name, value) => defineProperty(target, name, { value, writable: true, configurable: true });

  delete globalThis.performance;
  delete globalThis.WeakRef;
  delete globalThis.FinalizationRegistry;
  Math.random = function random() {
    throw new Error("Math.random() is not available, because a run must replay exactly. Pass a seed in args.");
  };

  const NativeDate = Date;
  const { construct } = Reflect;
  const lazy = {
    Date: () => host.load("date")(NativeDate, construct),
    Intl: () => host.load("intl").Intl,
    URL: () => host.load("url").URL,
    URLSearchParams: () => host.load("url").URLSearchParams,
    structuredClone: () => host.load("clone"),
  };
  for (const [name, make] of Object.entries(lazy)) {
    const set = (value) => define(globalThis, name, value)[name];
    defineProperty(globalThis, name, { get: () => set(make()), set, configurable: true });
  }

  define(String.prototype, "localeCompare", host.localeCompare);
  for (const { prototype } of [Number, BigInt]) {
    define(prototype, "toLocaleString", function format(_locales, options) {
      return host.load("intl").formatNumber(this.valueOf(), options);
    });
  }
}
