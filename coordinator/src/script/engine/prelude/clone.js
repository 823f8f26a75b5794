// structuredClone, for the data that scripts hold.

/** @param {unknown} value @param {Map<object, object>} copies What has been copied so far, so that cycles survive. */
function copy(value, copies) {
  if (typeof value === "function" || typeof value === "symbol" || value instanceof Promise) {
    throw new DOMException("Functions, symbols and promises cannot be cloned", "DataCloneError");
  }
  if (typeof value !== "object" || value === null) return value;
  if (copies.has(value)) return copies.get(value);
  const keep = (made) => copies.set(value, made).get(value);

  if (value instanceof Date) return keep(new Date(value));
  if (value instanceof RegExp) return keep(new RegExp(value));
  if (value instanceof ArrayBuffer || ArrayBuffer.isView(value)) return keep(value.slice());
  if (value instanceof Error) {
    return keep(Object.setPrototypeOf(new Error(value.message), Object.getPrototypeOf(value)));
  }
  if (value instanceof Map) {
    const map = keep(new Map());
    for (const [key, item] of value) map.set(copy(key, copies), copy(item, copies));
    return map;
  }
  if (value instanceof Set) {
    const set = keep(new Set());
    for (const item of value) set.add(copy(item, copies));
    return set;
  }
  const object = keep(Array.isArray(value) ? new Array(value.length) : {});
  for (const [key, item] of Object.entries(value)) {
    // Assignment would treat the key `__proto__` as the prototype.
    Object.defineProperty(object, key, {
      value: copy(item, copies),
      writable: true,
      enumerable: true,
      configurable: true,
    });
  }
  return object;
}

export default function clone() {
  return function structuredClone(value) {
    return copy(value, new Map());
  };
}
