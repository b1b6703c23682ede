// Draws the sources and their tables.

import { withCommands } from "./commands.js";
import { el, show } from "./dom.js";
import { bytes, count, seconds } from "./format.js";
import { matches, pill, table } from "./views.js";

const mostTables = 50;

// rank puts a table that is diverged, incomplete, refused or in an unknown state first.
const rank = (t) => ["repairing", "copying", "waiting", "stopped", "live"].indexOf(t.state);

function tally(tables) {
  const counts = new Map();
  for (const t of tables.toSorted((a, b) => rank(a) - rank(b))) counts.set(t.state, (counts.get(t.state) ?? 0) + 1);
  return [...counts].map(([state, n]) => `${count(n)} ${state}`).join(", ") || "–";
}

// progress has the wording of Table.Progress, in internal/ops/report.
function progress({ copied_rows: copied, estimated_rows: estimate, rows_per_second: rate }) {
  if (copied === null) return null;
  const speed = rate ? `, ${count(Math.floor(rate))} a second` : "";
  if (copied >= (estimate ?? 0)) return `${count(copied)} rows so far${speed}`;
  const left = rate ? `, ${seconds((estimate - copied) / rate)} left` : "";
  return [`${count(copied)} of about ${count(estimate)} rows (${Math.floor((100 * copied) / estimate)}%)${speed}${left}`,
    el("progress", { max: estimate, value: copied, "aria-label": "Rows copied" })];
}

function placedBy(t) {
  if (t.placed_by === "shard_by") return t.shard_by;
  return t.placed_by === "key" ? `key (${t.key.join(", ")})` : t.placed_by || "?";
}

export function sources({ sources }, filter) {
  document.getElementById("sources-card").hidden = sources.length === 0;
  show("sources", table(["Source", "State", sources.every((s) => s.slot) ? "LSN" : "Position", " Lag", "Tables", "Slot"],
    sources.map((s) => [el("b", { title: s.url }, s.name), pill(s.state), s.lsn ?? s.position ?? "?",
      s.lag_records === undefined ? bytes(s.lag_bytes) : count(s.lag_records), tally(s.tables), s.slot])));

  const matching = sources.flatMap((s) => s.tables.map((t) => ({ ...t, source: s.name })))
    .filter((t) => matches(t, filter)).sort((a, b) => rank(a) - rank(b));
  const rows = matching.slice(0, mostTables).map((t) => [
    t.name, t.source, pill(t.state), el("span", { class: "takes" }, placedBy(t)), el("span", { class: "error" }, progress(t) ?? withCommands(t.error)),
  ]);
  show("tables",
    rows.length > 0 && table(["Table", "Source", "State", "Placed by", "Note"], rows),
    rows.length === 0 && filter && el("p", { class: "note" }, "No table matches."),
    matching.length > rows.length && el("p", { class: "note" }, `The first ${rows.length} of ${count(matching.length)}, the troubled ones first.`));
}
