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

export const count = (value) => value.toLocaleString("en");

export const counted = (value, noun, plural = `${noun}s`) => `${count(value)} ${value === 1 ? noun : plural}`;

export const rowCount = (summary) => summary.counts?.reduce((sum, rows) => sum + rows);

export const date = (text) => new Date(text).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
