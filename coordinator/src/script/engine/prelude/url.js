// URL and URLSearchParams. The host does the parsing and encoding.

const SETTABLE_PARTS = ["protocol", "username", "password", "host", "hostname", "port", "pathname", "search", "hash"];

/** @param {unknown} value */
const text = (value) => `${value}`.toWellFormed();

/** @param {import("./kernel.js").Host} host */
export default function url(host) {
  /** @type {(params: URLSearchParams, search: string, onChange: (query: string) => void) => void} */
  let attach;

  class URLSearchParams {
    /** @type {[string, string][]} */
    #pairs;
    #onChange;

    static {
      attach = (params, search, onChange) => {
        params.#pairs = host.decodeQuery(search.slice(1));
        params.#onChange = onChange;
      };
    }

    constructor(init = "") {
      if (Object(init) !== init) {
        this.#pairs = host.decodeQuery(text(init ?? "").replace(/^\?/, ""));
        return;
      }
      this.#pairs = Array.from(Symbol.iterator in init ? init : Object.entries(init), (entry) => {
        const pair = Array.from(entry, text);
        if (pair.length !== 2) throw new TypeError("Each query pair must be [name, value]");
        return pair;
      });
    }

    #update(pairs) {
      this.#pairs = pairs;
      this.#onChange?.(this.toString());
    }

    #matcher(name, value) {
      const wanted = text(name);
      return (pair) => pair[0] === wanted && (value === undefined || pair[1] === text(value));
    }

    get size() {
      return this.#pairs.length;
    }

    get(name) {
      return this.#pairs.find(this.#matcher(name))?.[1] ?? null;
    }

    getAll(name) {
      return this.#pairs.filter(this.#matcher(name)).map((pair) => pair[1]);
    }

    has(name, value) {
      return this.#pairs.some(this.#matcher(name, value));
    }

    append(name, value) {
      this.#pairs.push([text(name), text(value)]);
      this.#update(this.#pairs);
    }

    delete(name, value) {
      const matches = this.#matcher(name, value);
      this.#update(this.#pairs.filter((pair) => !matches(pair)));
    }

    set(name, value) {
      const matches = this.#matcher(name);
      const first = this.#pairs.findIndex(matches);
      const others = this.#pairs.filter((pair) => !matches(pair));
      this.#update(others.toSpliced(first < 0 ? others.length : first, 0, [text(name), text(value)]));
    }

    sort() {
      this.#update(this.#pairs.toSorted(([left], [right]) => (left < right ? -1 : Number(left > right))));
    }

    *entries() {
      for (let index = 0; index < this.#pairs.length; index++) yield [...this.#pairs[index]];
    }

    keys() {
      return this.entries().map(([name]) => name);
    }

    values() {
      return this.entries().map(([, value]) => value);
    }

    forEach(callback, self) {
      for (const [name, value] of this) callback.call(self, value, name, this);
    }

    [Symbol.iterator]() {
      return this.entries();
    }

    toString() {
      return this.#pairs.map((pair) => pair.map((part) => host.encodeQueryPart(part)).join("=")).join("&");
    }
  }

  class URL {
    /** @type {Record<string, string>} */
    #parts;
    /** @type {URLSearchParams | undefined} */
    #params;

    static {
      for (const part of SETTABLE_PARTS) {
        Object.defineProperty(URL.prototype, part, {
          get() {
            return this.#parts[part];
          },
          set(value) {
            this.#change(part, value);
            if (part === "search") this.#syncParams();
          },
          enumerable: true,
          configurable: true,
        });
      }
    }

    static canParse(input, base) {
      return host.parseUrl(input, base) !== undefined;
    }

    static parse(input, base) {
      return URL.canParse(input, base) ? new URL(input, base) : null;
    }

    constructor(input, base) {
      this.#parse(input, base);
    }

    #parse(input, base) {
      const parts = host.parseUrl(input, base);
      if (!parts) throw Object.assign(new TypeError(`Invalid URL: ${input}`), { code: "ERR_INVALID_URL" });
      this.#parts = parts;
    }

    #change(part, value) {
      this.#parts = host.changeUrl(this.#parts.href, part, value) ?? this.#parts;
    }

    #syncParams() {
      if (this.#params) attach(this.#params, this.#parts.search, (query) => this.#change("search", query));
    }

    get href() {
      return this.#parts.href;
    }

    set href(value) {
      this.#parse(value, undefined);
      this.#syncParams();
    }

    get origin() {
      return this.#parts.origin;
    }

    get searchParams() {
      if (!this.#params) {
        this.#params = new URLSearchParams();
        this.#syncParams();
      }
      return this.#params;
    }

    toString() {
      return this.href;
    }

    toJSON() {
      return this.href;
    }
  }

  return { URL, URLSearchParams };
}
