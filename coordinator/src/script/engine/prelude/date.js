// A Date that cannot read the clock, and whose local time is UTC whatever the process's zone is.

const ISO =
  /^(?:\d{4}|[+-]\d{6})(?:-\d\d){0,2}(?<time>T\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?<zone>Z|[+-]\d\d(?::?\d\d)?)?)?$/;
const FIELDS = ["FullYear", "Month", "Date", "Hours", "Minutes", "Seconds", "Milliseconds"];

/** @param {string} call */
function noClock(call) {
  return new Error(`${call} is not available, because a run must replay exactly. Pass the time in args.`);
}

/**
 * @param {DateConstructor} NativeDate It reads the clock, so it must never reach a function that a script can replace.
 * @param {typeof Reflect.construct} construct
 */
function tame(NativeDate, construct) {
  const { parse: nativeParse, UTC, prototype } = NativeDate;
  const { getTime, toUTCString } = prototype;

  /** QuickJS reads a time without a zone as local, so every text is given one. */
  function parse(value) {
    const text = `${value}`;
    const iso = ISO.exec(text)?.groups;
    const time = iso ? nativeParse(iso.time && !iso.zone ? `${text}Z` : text) : NaN;
    // A zone in the text itself comes later, and wins.
    return Number.isNaN(time) ? nativeParse(`UTC ${text}`) : time;
  }

  /** The time that `new Date(value)` stands for. */
  function timeOf(value) {
    if (typeof value === "string") return parse(value);
    if (Object(value) !== value) return value;
    if (value instanceof NativeDate) return getTime.call(value);
    const primitive = value[Symbol.toPrimitive]?.("default") ?? value.valueOf();
    return Object(primitive) === primitive ? parse(value) : timeOf(primitive);
  }

  function UtcDate(...parts) {
    if (!new.target) throw noClock("Date()");
    if (parts.length === 0) throw noClock("new Date()");
    return construct(NativeDate, [+(parts.length === 1 ? timeOf(parts[0]) : UTC(...parts))], new.target);
  }

  /** Makes a method that lays out the parts of a valid date. */
  const formatter = (layOut) =>
    function format() {
      if (Number.isNaN(getTime.call(this))) return "Invalid Date";
      const [weekday, day, month, year, time] = toUTCString.call(this).replace(",", "").split(" ");
      const hours = this.getUTCHours();
      return layOut({
        date: `${weekday} ${month} ${day} ${year}`,
        time: `${time} GMT+0000 (Coordinated Universal Time)`,
        localeDate: `${this.getUTCMonth() + 1}/${this.getUTCDate()}/${this.getUTCFullYear()}`,
        localeTime: `${hours % 12 || 12}${time.slice(2)} ${hours < 12 ? "AM" : "PM"}`,
      });
    };

  for (const field of FIELDS) {
    prototype[`get${field}`] = prototype[`getUTC${field}`];
    prototype[`set${field}`] = prototype[`setUTC${field}`];
  }
  prototype.getDay = prototype.getUTCDay;
  prototype.getTimezoneOffset = function getTimezoneOffset() {
    return Number.isNaN(getTime.call(this)) ? NaN : 0;
  };
  delete prototype.getYear;
  delete prototype.setYear;
  prototype.toString = formatter(({ date, time }) => `${date} ${time}`);
  prototype.toDateString = formatter(({ date }) => date);
  prototype.toTimeString = formatter(({ time }) => time);
  prototype.toLocaleString = formatter(({ localeDate, localeTime }) => `${localeDate}, ${localeTime}`);
  prototype.toLocaleDateString = formatter(({ localeDate }) => localeDate);
  prototype.toLocaleTimeString = formatter(({ localeTime }) => localeTime);
  prototype.constructor = UtcDate;

  UtcDate.prototype = prototype;
  UtcDate.parse = parse;
  UtcDate.UTC = UTC;
  UtcDate.now = function now() {
    throw noClock("Date.now()");
  };
  return Object.defineProperty(UtcDate, "name", { value: "Date" });
}

export default function date() {
  return tame;
}
