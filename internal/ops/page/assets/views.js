// Each function draws one part of the page from status.json.

import { withCommands } from "./commands.js";
import { el, show } from "./dom.js";
import { between, bytes, count, rate, seconds } from "./format.js";

const mostProblems = 5; // of targets, and as many of tables
const mostTargets = 50;

export function headline(text, tone) {
  document.title = `${text} · LogPlayer`;
  show("headline", el("span", { class: `pill ${tone}` }, text));
}

export function problems({ problems, targets }) {
  const left = ["table", "target"].map((about) => ({ about, rest: problems.filter((p) => p[about]).slice(mostProblems) }));
  const hidden = new Set(left.flatMap(({ rest }) => rest));
  if (problems.length === 0) headline("No problems", "live");
  else headline(`${count(problems.length)} problem${problems.length > 1 ? "s" : ""}`, problems.some((p) => p.critical) ? "critical" : "warning");
  show("problems",
    problems.filter((p) => !hidden.has(p)).map((p) => el("div", { class: p.critical ? "problem critical" : "problem" },
      el("strong", {}, p.summary), p.target && lag(targets.find((t) => t.name === p.target), p),
      p.cause && el("p", {}, withCommands(p.cause)), p.advice && el("p", {}, withCommands(p.advice)))),
    left.map(({ about, rest }) => rest.length > 0 && el("p", { class: "note" }, `and ${count(rest.length)} more in the list of ${about}s`)));
}

// lag says how far a problem's target is behind, unless that is the problem's cause already.
function lag({ pending, pending_age_seconds: age }, { cause }) {
  const entries = pending === null ? "not known" : `${count(pending)} pending`;
  return !cause.startsWith(entries) && el("p", {}, `Lag: ${entries}`, age > 0 && `, the oldest for ${seconds(age)}`);
}

// matches reports whether a target or a table has the filter's text in its name or state, in any case.
export const matches = ({ name, state }, filter) => [name, state].some((text) => text.toLowerCase().includes(filter.toLowerCase()));

const tile = (label, value, ...notes) =>
  el("div", { class: "card" }, el("h2", {}, label), el("p", { class: "value" }, value), el("p", { class: "note" }, ...notes));

const roles = new Map([
  ["writer", "producers append here, and Kafka keeps the log"],
  ["standby", "it takes over if the writer goes away"],
  ["player", "it only delivers the log"],
]);

export function log({ log }) {
  const storage = log.storage;
  let extent = `entries ${log.first} to ${log.last}`;
  if (log.last === null) extent = "out of reach";
  else if (log.first > log.last) extent = log.last ? `trimmed up to its end at ${log.last}` : "empty";
  const appends = tile(`Log ${log.name}`, rate(log.entries_per_second), extent);
  if (!storage) return show("log", appends, tile("Role", log.role || "?", roles.get(log.role)));

  const [oldest] = storage.holds;
  const full = storage.seconds_until_full;
  show("log", appends,
    tile("Size", `${bytes(storage.bytes)} of ${bytes(storage.max_bytes)}`,
      el("progress", { max: storage.max_bytes, value: storage.bytes, "aria-label": "Size of the log" })),
    tile("Oldest hold", oldest?.name ?? "none", oldest && `keeps ${bytes(storage.held_bytes)}, after entry ${oldest.index}`),
    tile("Full in", full === null ? "not filling" : full > 0 ? seconds(full) : "full now", `writing ${bytes(storage.bytes_per_second)}/s`));
}

// A head that starts with a space is that of a column of numbers. Each cell carries its head,
// which a narrow window shows beside it.
export function table(heads, rows) {
  const align = (i) => ({ class: heads[i].startsWith(" ") ? "number" : "" });
  return el("table", {},
    el("thead", {}, el("tr", {}, heads.map((head, i) => el("th", align(i), head.trim())))),
    el("tbody", {}, rows.map((cells) => el("tr", {}, cells.map((cell, i) => el("td", { ...align(i), "data-head": heads[i].trim() }, cell))))));
}

// Any other state is critical: halted, suspended, diverged, incomplete, refused, or one that is not known.
const tones = new Map([
  ["live", "live"], ["recovering", "recovering"], ["copying", "recovering"], ["waiting", "recovering"],
  ["repairing", "warning"], ["paused", "warning"], ["dropped", "warning"], ["stopped", "idle"], ["standby", "idle"],
]);

export const pill = (state) => el("span", { class: `pill ${tones.get(state) ?? "critical"}` }, state);

export function targets(status, matching, filter) {
  const error = (t) => (t.error ? withCommands(t.error) : t.last_error && `${between(t.last_error_time, status.time)} ago: ${t.last_error}`);
  const rows = matching.slice(0, mostTargets).map((t) => [
    el("b", { title: t.url }, t.name),
    pill(t.state),
    t.checked ? t.index : "?",
    count(t.pending),
    seconds(t.pending_age_seconds),
    rate(t.entries_per_second),
    t.seconds_to_catch_up === null ? "–" : seconds(t.seconds_to_catch_up),
    el("span", { class: "takes" }, t.at_least_once ? `${t.takes}, at least once` : t.takes),
    el("span", { class: t.error ? "error" : "error note" }, error(t), filter && t.advice && el("p", {}, withCommands(t.advice))),
  ]);
  show("targets",
    rows.length > 0 && table(["Target", "State", " Index", " Pending", " Age", " Rate", " Catch-up", "Takes", "Last error"], rows),
    rows.length === 0 && el("p", { class: "note" }, filter ? "No target matches." : "There are no targets."),
    matching.length > rows.length && el("p", { class: "note" }, `The first ${rows.length} of ${count(matching.length)}, the troubled ones first.`));
}

export function records({ tables }) {
  document.getElementById("records-card").hidden = tables.length === 0;
  const rows = tables.map((t) => [t.name, count(t.rescued), count(t.dead), t.dead_letters || "–"]);
  show("records", table(["Table", " Rescued", " Dead", "Dead letters go to"], rows));
}

export function producers({ producers, log, time }) {
  const rows = producers.filter((p) => !p.is_source).map((p) => [p.name, p.connected ? "yes" : "no", p.number, p.index, `${between(p.used, time)} ago`]);
  const total = (log.storage?.producers ?? 0) - (producers.length - rows.length);
  show("producers",
    rows.length > 0 ? table(["Producer", "Connected", " Number", " Index", " Used"], rows) : none(log),
    total > rows.length && el("p", { class: "note" }, `The latest ${rows.length} of ${count(total)}.`));
}

export function holds({ log }) {
  const rows = (log.storage?.holds ?? []).map((h) => [h.name, h.is_target ? "yes" : "no", h.index, count(Math.max(log.last - h.index, 0))]);
  show("holds", rows.length > 0 ? table(["Hold", "Target here", " Index", " Entries kept"], rows) : none(log));
}

const none = (log) => el("p", { class: "note" }, log.storage || log.role === "writer" ? "There are none." : "See the daemon that writes the log.");

export function daemon({ daemon, time }) {
  const usage = (l) => {
    const word = l.name.endsWith("bytes") ? bytes : count;
    return `${l.name} ${word(l.used)} of ${word(l.limit)}` + (l.reached ? `, reached ${count(l.reached)}×` : "");
  };
  show("daemon", [
    `version ${daemon.version}`,
    `up ${between(daemon.started, time)}`,
    ...daemon.limits.map(usage),
    daemon.denied_calls > 0 && `${count(daemon.denied_calls)} denied calls`,
    daemon.certificate_expiry && `certificate until ${daemon.certificate_expiry.slice(0, 10)}`,
  ].filter(Boolean).map((fact) => el("span", {}, fact)), el("a", { href: "status.json" }, "status.json"), el("a", { href: "metrics" }, "metrics"));
}
