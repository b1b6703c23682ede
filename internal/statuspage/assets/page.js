// Asks for the status once a second, and keeps what the plots need of it.

import { el, show } from "./dom.js";
import { count, seconds } from "./format.js";
import { plot } from "./plot.js";
import { sources } from "./sources.js";
import * as views from "./views.js";

const keep = 8 * 60_000;
const mostLines = 6;
const filter = document.getElementById("filter");
const tableFilter = document.getElementById("table-filter");
const samples = [];
let latest; // the last status, and when it came

async function ask() {
  // fetch refuses an address with a password in it, which the page's own may have.
  const response = await fetch(new URL("status.json", location.origin + location.pathname), { signal: AbortSignal.timeout(5000) });
  if (!response.ok) throw new Error(`${response.status} ${(await response.text()).trim().slice(0, 200)}`);
  return response.json();
}

async function poll() {
  const { status, error } = await ask().then((status) => ({ status }), (error) => ({ error }));
  setTimeout(poll, 1000);
  const time = Date.now();
  if (status) latest = { status, time };
  samples.push({
    time,
    appended: status?.log.entries_per_second,
    targets: new Map(status?.targets.map((t) => [t.name, { pending: t.pending, rate: t.entries_per_second }])),
  });
  while (time - samples[0].time > keep) samples.shift();
  draw();
  drawAway(error);
}

function draw() {
  if (!latest) return;
  const { status } = latest;
  document.querySelector("main").hidden = false;
  const places = new Map(status.problems.map((p, i) => [p.target, i]));
  const place = (t) => places.get(t.name) ?? status.problems.length + (t.state === "live" ? 1 : 0);
  const wanted = filter.value.trim();
  const matching = status.targets.filter((t) => t.name.includes(wanted) || t.state === wanted).sort((a, b) => place(a) - place(b));
  views.log(status);
  sources(status, tableFilter.value.trim());
  views.targets(status, matching, wanted);
  views.producers(status);
  views.holds(status);
  views.daemon(status);
  drawPlots(status, matching);
}

function drawPlots(status, matching) {
  const chosen = new Set(matching.slice(0, mostLines));
  // In the config's order, a target keeps its colour when another gets into trouble.
  const lines = (field) => status.targets.filter((t) => chosen.has(t))
    .map((t, i) => ({ name: t.name, class: `line${i}`, value: (s) => s.targets.get(t.name)?.[field] }));
  const note = status.targets.length > chosen.size && `${chosen.size} of ${count(status.targets.length)} targets`;
  plot("lag", samples, lines("pending"), note);
  plot("throughput", samples, [{ name: "appended", class: "appended", value: (s) => s.appended }, ...lines("rate")], note);
}

function drawAway(error) {
  document.getElementById("away").hidden = !error;
  document.body.classList.toggle("stale", Boolean(error));
  if (!error) return views.problems(latest.status);
  views.headline("No answer", "critical");
  const age = latest && `What is below is ${seconds(Math.floor((Date.now() - latest.time) / 1000))} old. `;
  show("away", el("strong", {}, "the daemon does not answer"), el("p", {}, error.message), el("p", { "aria-live": "off" }, age, "This page keeps asking."));
}

filter.addEventListener("input", draw);
tableFilter.addEventListener("input", draw);
addEventListener("resize", draw);
poll();
