// The same wording as the terminal's, in internal/ops/report/units.go. Null is a value that is not known.

const known = (word) => (value) => (value === null ? "?" : word(value));

export const count = known((n) => Math.round(n).toLocaleString("en-US"));

export const rate = known((n) => (n > 0 && n < 10 ? Math.max(n, 0.1).toFixed(1) : count(n)) + "/s");

export const bytes = known((n) => {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  const power = n < 1 ? 0 : Math.floor(Math.log2(n) / 10);
  const value = n / 1024 ** power;
  return `${value.toFixed(power > 0 && value < 10 ? 1 : 0)} ${units[power]}`;
});

export const seconds = known((s) => {
  const [minute, hour, day] = [60, 3600, 86400];
  const two = (large, a, small, b) => Math.floor(s / large) + a + String(Math.floor((s % large) / small)).padStart(2, "0") + b;
  if (s <= 0) return "0s";
  if (s < 1) return Math.floor(s * 1000) + "ms";
  if (s < minute) return Math.floor(s) + "s";
  if (s < hour) return two(minute, "m", 1, "s");
  if (s < day) return two(hour, "h", minute, "m");
  return s < 1000 * day ? two(day, "d", hour, "h") : "years";
});

// between measures by the daemon's clock, which the browser's need not match.
export const between = (from, to) => seconds(from && Math.floor((Date.parse(to) - Date.parse(from)) / 1000));
