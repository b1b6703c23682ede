// Asks for the status once a second, and keeps what the plots need of it.

import { ask } from "./ask.js";
import { el, show } from "./dom.js";
import { count, seconds } from "./format.js";
import { plot } from "./plot.js";
import { sources } from "./sources.js";
import * as views from "./views.js";

const keep = 8 * 60_000;
const mostLines = 6;
const colourCount = 6; // page.css has as many, and a dash pattern for each of mostLines
const filter = document.getElementById("filter");
const tableFilter = document.getElementById("table-filter");
const samples = [];
const colours = new Map(); // by the name of each target that the page has seen
let latest; // the last status, and when it came

async function poll() {
  const { status, failure } = await ask("status.json");
  // After a 401, each further request would open the browser's sign-in dialog again.
  if (failure?.code === 401) setInterval(drawAway, 1000, failure);
  else setTimeout(poll, 1000);
  const time = Date.now();
  if (status) latest = { status, time };
  samples.push({
    time,
    appended: status?.log.entries_per_second,
    targets: new Map(status?.targets.map((t) => [t.name, { pending: t.pending, rate: t.entries_per_second }])),
  });
  while (time - samples[0].time > keep) samples.shift();
  draw();
  drawAway(failure);
}

function draw() {
  if (!latest) return;
  const { status } = latest;
  document.querySelector("main").hidden = false;
  const places = new Map(status.problems.map((p, i) => [p.target, i]));
  const place = (t) => places.get(t.name) ?? status.problems.length + (t.state === "live" ? 1 : 0);
  const wanted = filter.value.trim();
  const matching = status.targets.filter((t) => views.matches(t, wanted)).sort((a, b) => place(a) - place(b));
  views.log(status);
  sources(status, tableFilter.value.trim());
  views.targets(status, matching, wanted);
  views.records(status);
  views.producers(status);
  views.holds(status);
  views.daemon(status);
  drawPlots(status, matching);
}

function drawPlots(status, matching) {
  const chosen = new Set(matching.slice(0, mostLines));
  // Colours are dealt in the config's order and never change. Lines that share one differ in their dashes.
  for (const { name } of status.targets) {
    if (!colours.has(name)) colours.set(name, colours.size % colourCount);
  }
  const lines = (field) => status.targets.filter((t) => chosen.has(t)).map(({ name }, i, plotted) => {
    const colour = colours.get(name);
    const dashes = plotted.slice(0, i).filter((t) => colours.get(t.name) === colour).length;
    return { name, class: `line${colour} dashes${dashes}`, value: (s) => s.targets.get(name)?.[field] };
  });
  const note = status.targets.length > chosen.size && `${chosen.size} of ${count(status.targets.length)} targets`;
  plot("lag", samples, lines("pending"), note);
  plot("throughput", samples, [{ name: "appended", class: "appended", value: (s) => s.appended }, ...lines("rate")], note);
}

const refusals = new Map([[401, "the daemon no longer accepts this token"], [403, "the daemon refuses this page"]]);

function drawAway(failure) {
  document.getElementById("away").hidden = !failure;
  document.body.classList.toggle("stale", Boolean(failure));
  if (!failure) return views.problems(latest.status);
  const refusal = refusals.get(failure.code);
  views.headline(refusal ? "No access" : "No answer", "critical");
  const age = latest && `What is below is ${seconds(Math.floor((Date.now() - latest.time) / 1000))} old. `;
  const next = failure.code === 401 ? el("a", { href: "" }, "Sign in again") : "This page keeps asking.";
  show("away", el("strong", {}, refusal ?? "the daemon does not answer"), el("p", {}, failure.message), el("p", { "aria-live": "off" }, age, next));
}

filter.addEventListener("input", draw);
tableFilter.addEventListener("input", draw);
addEventListener("resize", draw);
poll();
