// Numbers and dates as text.

const minus = (text) => text.replace("-", "−");

export function number(value, digits = 4) {
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-4 || size >= 1e15)) return minus(value.toExponential(digits - 1));
  return minus(String(size >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits))));
}

/** Never rounded to a certainty that it is not. */
export function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  return share < 1 && share > 0.999 ? ">99.9%" : `${(100 * share).toFixed(1)}%`;
}

export const count = (value) => value.toLocaleString("en", { maximumFractionDigits: 1 });

export const counted = (value, noun, plural = `${noun}s`) => `${count(value)} ${value === 1 ? noun : plural}`;

export const listed = (names, most = 8) =>
  names.slice(0, most).join(", ") + (names.length > most ? ` and ${count(names.length - most)} more` : "");

export const bytes = (size) => (size < 1e6 ? `${number(size / 1e3, 2)} kB` : `${number(size / 1e6, 2)} MB`);

export const rowCount = (summary) => summary.counts?.reduce((sum, rows) => sum + rows);

export const date = (text) => new Date(text).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
