// The part of Intl that reports need: sorting text in any locale, and writing numbers as en-US does.

const CURRENCY_SIGNS = { USD: "$", EUR: "€", GBP: "£", JPY: "¥" };

/**
 * The whole and fraction digits of `magnitude` × 10^`shift`, with halves rounded up. It works on the decimal text,
 * where 1.005 is a half.
 * @param {number | bigint} magnitude @param {number} shift @param {number} places
 */
function round(magnitude, shift, places) {
  const [mantissa, exponent = 0] = String(magnitude).split("e");
  const [whole, fraction = ""] = mantissa.split(".");
  const scale = Number(exponent) + shift + places - fraction.length;
  const unit = 10n ** BigInt(Math.abs(scale));
  const digits = BigInt(whole + fraction);
  const text = String(scale >= 0 ? digits * unit : (digits + unit / 2n) / unit).padStart(places + 1, "0");
  return [text.slice(0, text.length - places), text.slice(text.length - places)];
}

/** @param {number | bigint} value @param {Intl.NumberFormatOptions} [options] */
function formatNumber(value, options = {}) {
  const {
    style,
    currency,
    useGrouping,
    minimumIntegerDigits = 1,
    minimumFractionDigits,
    maximumFractionDigits,
  } = options;
  const usual = style === "currency" && currency !== "JPY" ? 2 : 0;
  const fewest = minimumFractionDigits ?? Math.min(usual, maximumFractionDigits ?? usual);
  const most = maximumFractionDigits ?? Math.max(fewest, style === "currency" || style === "percent" ? usual : 3);
  if (!(fewest >= 0 && fewest <= most && most <= 100)) throw new RangeError("The fraction digits are out of range");

  const magnitude = value < 0 ? -value : value;
  let text = Number.isNaN(value) ? "NaN" : "∞";
  if (magnitude < Infinity) {
    const [whole, fraction] = round(magnitude, style === "percent" ? 2 : 0, Math.floor(most));
    const padded = whole.padStart(minimumIntegerDigits, "0");
    const kept = fraction.replace(/0+$/, "").padEnd(fewest, "0");
    text = (useGrouping === false ? padded : padded.replace(/\B(?=(\d{3})+$)/g, ",")) + (kept && `.${kept}`);
  }
  const sign = value < 0 || Object.is(value, -0) ? "-" : "";
  const prefix = style === "currency" ? (CURRENCY_SIGNS[currency] ?? `${currency}\u00a0`) : "";
  return sign + prefix + text + (style === "percent" ? "%" : "");
}

/** @param {import("./kernel.js").Host} host */
export default function intl(host) {
  // Both work with and without `new`, and their methods need no `this`.
  function Collator(locales, options) {
    return { compare: (left, right) => host.localeCompare.call(`${left}`, right, locales, options) };
  }
  function NumberFormat(_locales, options) {
    return { format: (value) => formatNumber(typeof value === "bigint" ? value : Number(value), options) };
  }
  return { formatNumber, Intl: { Collator, NumberFormat } };
}
