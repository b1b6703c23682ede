import { el, show } from "./dom.js";

const height = 170;
const margin = { left: 44, right: 8, top: 8, bottom: 22 };
const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumFractionDigits: 1 });

// plot draws lines over the samples, each of which has a time in milliseconds. A line has a name, a
// class, and a function from a sample to a value; where that is not a number, the line has a gap.
export function plot(id, samples, lines, note) {
  const width = document.getElementById(id).clientWidth;
  const now = samples.at(-1).time;
  const minutes = [1, 2, 4, 8].find((m) => now - samples[0].time <= m * 60_000) ?? 8;
  const top = roundUp(Math.max(...lines.flatMap((line) => samples.map((s) => line.value(s) ?? 0))));
  const x = (fraction) => (margin.left + fraction * (width - margin.left - margin.right)).toFixed(1);
  const y = (value) => (margin.top + (1 - value / top) * (height - margin.top - margin.bottom)).toFixed(1);

  const levels = [0, top / 2, top].flatMap((value) => [
    el("line", { x1: x(0), x2: x(1), y1: y(value), y2: y(value) }),
    el("text", { x: margin.left - 8, y: y(value), dy: "0.32em", "text-anchor": "end" }, compact.format(value)),
  ]);
  const ticks = [`${minutes} min ago`, minutes > 1 ? `${minutes / 2} min` : "30 s", "now"].map((label, i) =>
    el("text", { x: x(i / 2), y: height - 4, "text-anchor": ["start", "middle", "end"][i] }, label));
  const path = (line) => samples.map((s, i) => {
    if (typeof line.value(s) !== "number") return "";
    const point = `${x(1 - (now - s.time) / (minutes * 60_000))} ${y(line.value(s))}`;
    return i > 0 && typeof line.value(samples[i - 1]) === "number" ? `L${point}` : `M${point}h0`;
  }).join("");

  show(id,
    el("svg", { width, height, role: "img", "aria-label": `${id} over the last ${minutes} min` },
      levels, ticks, lines.map((line) => el("path", { class: line.class, d: path(line) }))),
    el("p", { class: "legend" }, lines.map((line) => el("span", { class: line.class }, line.name)), note && el("small", {}, note)));
}

// roundUp returns a top of the scale whose half is a round number too.
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 10)));
  return unit * [1, 2, 3, 4, 6, 8, 10].find((step) => step * unit >= value);
}
