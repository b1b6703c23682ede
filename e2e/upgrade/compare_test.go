//go:build upgrade

package upgrade

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

// A row has its columns' values as JSON.
type row map[string]json.RawMessage

// A mutation is what `read` prints of one, or `dump` of a key.
type mutation struct {
	Table, Op, Key string
	Value          json.RawMessage
}

func decodeAll[T any](s *site, lines []byte) (values []T) {
	s.t.Helper()
	for decoder := json.NewDecoder(bytes.NewReader(lines)); decoder.More(); {
		var value T
		check.OK(s.t, decoder.Decode(&value))
		values = append(values, value)
	}
	return values
}

// compareTargets reads every target without the code that wrote it, and needs the writes to have stopped.
func (s *site) compareTargets() {
	s.t.Helper()
	s.run(present, s.daemon, "wait", "--source", "shop", "--timeout", patience.String())
	states := s.states(present, s.daemon)
	for _, table := range sourceTables {
		check.Equal(s.t, states["table public."+table], "live")
	}
	for name, state := range states {
		if name != "log" && state != "live" {
			s.t.Errorf("%s is %s", name, state)
		}
	}
	lakes := s.readLakes()
	s.compareSourceTables(lakes)
	s.compareProducerTables(lakes["events"])
	s.run(present, s.daemon, "verify", "--target", "copy", "--target", "tally", "--target", "local-tally")
	if s.t.Failed() {
		s.t.FailNow()
	}
}

func (s *site) compareSourceTables(lakes map[string][]row) {
	s.t.Helper()
	stores := map[string]map[string][]mutation{"kv": s.dump("--shard", s.kv.Addr), "local": s.dump("--target", "local", "--addr", s.daemon.Addr)}
	for _, table := range sourceTables {
		columns := s.columns(table)
		query := fmt.Sprintf("SELECT to_json(ROW(%s)::text) FROM %s", strings.Join(slices.Sorted(maps.Keys(columns)), ", "), table)
		want := strings.Split(s.sql("shop", query), "\n")
		s.compare(table+" in copy", strings.Split(s.sql("copy", query), "\n"), want)
		s.compare(table+" in Delta", s.asSourceRows(columns, latestRows(lakes[table], columns)), want)
		if slices.Contains(keyedTables, table) {
			for name, store := range stores {
				s.compare(table+" in "+name, s.asSourceRows(columns, s.values(store["public."+table])), want)
			}
		}
	}
}

func (s *site) compareProducerTables(lake []row) {
	s.t.Helper()
	var events, counters []string
	for origin, count := range s.events {
		counters = append(counters, fmt.Sprintf("%s|%d", origin, count))
		for n := range count {
			events = append(events, fmt.Sprintf("%q|%d", origin, n))
		}
	}
	asEvents := func(rows []row) (lines []string) {
		for _, r := range rows {
			lines = append(lines, fmt.Sprintf("%s|%s", r["origin"], r["n"]))
		}
		return lines
	}
	s.compare("events in Delta", asEvents(lake), events)
	s.compare("events in records", strings.Split(s.sql("records", "SELECT value->'origin', value->'n' FROM events"), "\n"), events)
	s.compare("counters in records", strings.Split(s.sql("records", "SELECT convert_from(key, 'UTF8'), value FROM counters"), "\n"), counters)
	for name, store := range map[string]map[string][]mutation{
		"tally": s.dump("--shard", s.tally.Addr), "local-tally": s.dump("--target", "local-tally", "--addr", s.daemon.Addr),
	} {
		s.compare("events in "+name, asEvents(s.values(store["events"])), events)
		var found []string
		for _, m := range store["counters"] {
			found = append(found, fmt.Sprintf("%s|%s", m.Key, m.Value))
		}
		s.compare("counters in "+name, found, counters)
	}
}

// compare reports the lines that one side has more often than the other.
func (s *site) compare(what string, got, want []string) {
	s.t.Helper()
	surplus := map[string]int{}
	for _, line := range got {
		surplus[line]++
	}
	for _, line := range want {
		surplus[line]--
	}
	maps.DeleteFunc(surplus, func(_ string, n int) bool { return n == 0 })
	if len(surplus) > 0 {
		s.t.Errorf("%s: %d rows for %d. These are too many (1) or missing (-1): %.2000s", what, len(got), len(want), fmt.Sprint(surplus))
	}
}

// columns returns the types of a source table's columns, by name.
func (s *site) columns(table string) (types map[string]string) {
	s.t.Helper()
	check.OK(s.t, json.Unmarshal([]byte(s.sql("shop", "SELECT json_object_agg(attname, format_type(atttypid, atttypmod)) "+
		"FROM pg_attribute WHERE attnum > 0 AND attrelid = '"+table+"'::regclass")), &types))
	return types
}

// asSourceRows has PostgreSQL read each value as its column's type, so that rows compare by value
// and not by a target's spelling.
func (s *site) asSourceRows(columns map[string]string, rows []row) []string {
	s.t.Helper()
	var casts []string
	for _, name := range slices.Sorted(maps.Keys(columns)) {
		casts = append(casts, fmt.Sprintf("(r->>'%s')::%s", name, columns[name]))
	}
	encoded := check.Must(json.Marshal(append([]row{}, rows...)))
	return strings.Split(s.sql("shop", fmt.Sprintf("SELECT to_json(ROW(%s)::text) FROM json_array_elements($rows$%s$rows$) r", strings.Join(casts, ", "), encoded)), "\n")
}

// dump returns a key-value store's keys by table.
func (s *site) dump(flags ...string) map[string][]mutation {
	s.t.Helper()
	tables := map[string][]mutation{}
	for _, m := range decodeAll[mutation](s, s.output(exec.Command(released, append([]string{"dump"}, flags...)...))) {
		tables[m.Table] = append(tables[m.Table], m)
	}
	return tables
}

func (s *site) values(mutations []mutation) (rows []row) {
	s.t.Helper()
	for _, m := range mutations {
		rows = append(rows, decodeAll[row](s, m.Value)...)
	}
	return rows
}

// readLakes returns the rows of each Delta table, as the deltalake package reads them.
func (s *site) readLakes() map[string][]row {
	s.t.Helper()
	return decodeAll[map[string][]row](s, s.output(exec.Command(python, "testdata/read_delta.py", s.lakes)))[0]
}

// latestRows applies a Delta table's changes in order. Rows with no key are told apart by all their values.
func latestRows(changes []row, columns map[string]string) []row {
	rows := map[string][]row{}
	for _, change := range changes {
		key := string(change["_key"])
		keyless := key == "null"
		if keyless {
			for _, name := range slices.Sorted(maps.Keys(columns)) {
				key += "," + string(change[name])
			}
		}
		switch op := string(change["_op"]); {
		case op == `"truncate"`:
			clear(rows)
		case op == `"delete"`:
			rows[key] = rows[key][min(1, len(rows[key])):]
		case keyless:
			rows[key] = append(rows[key], change)
		default:
			rows[key] = []row{change}
		}
	}
	return slices.Concat(slices.Collect(maps.Values(rows))...)
}

// checkNothingWasSentAgain finds what equal rows do not show: a second copy of a table in the log, and
// a change that reached a Delta table twice.
func (s *site) checkNothingWasSentAgain() {
	s.t.Helper()
	inLog, unchanged := map[string]int{}, map[string]int{}
	for _, entry := range decodeAll[struct{ Mutations []mutation }](s, s.run(released, s.daemon, "read")) {
		for _, m := range entry.Mutations {
			table := strings.TrimPrefix(m.Table, "public.")
			inLog[table]++
			if bytes.HasPrefix(m.Value, []byte(`{"n":-`)) {
				unchanged[table]++
			}
		}
	}
	lakes := s.readLakes()
	for _, table := range sourceTables {
		if want := s.sql("shop", "SELECT count(*) FROM "+table+" WHERE n < 0"); fmt.Sprint(unchanged[table]) != want {
			s.t.Errorf("the log has %d puts for the %s rows of %s that never changed", unchanged[table], want, table)
		}
		if len(lakes[table]) != inLog[table] {
			s.t.Errorf("Delta has %d changes of %s, and the log has %d", len(lakes[table]), table, inLog[table])
		}
	}
}

// unchangedRowVersions returns the transactions that wrote the PostgreSQL target's rows which never change.
func (s *site) unchangedRowVersions() (versions []string) {
	s.t.Helper()
	for _, table := range sourceTables {
		versions = append(versions, s.sql("copy", "SELECT array_agg(DISTINCT xmin::text) FROM "+table+" WHERE n < 0"))
	}
	return versions
}
