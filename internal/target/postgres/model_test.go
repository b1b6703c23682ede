//go:build postgres

package postgres_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/deliver/apply"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

// A step is a mutation, and plain SQL that does the same to a twin table in the schema model.
type step struct {
	mutation span.Mutation
	sql      string
}

// The model is PostgreSQL itself, given one row at a time and one transaction for each entry.
// However the store gets those entries grouped, it must reject the same ones and end with the same rows.
func TestAgreesWithARowByRowModel(t *testing.T) {
	for name, definition := range map[string]string{
		"plain":            "(k int PRIMARY KEY, u int, v varchar(3) CHECK (v <> 'bad'))",
		"generated":        "(k int PRIMARY KEY, u int, v varchar(3), first text GENERATED ALWAYS AS (left(v, 1)) STORED)",
		"unique":           "(k int PRIMARY KEY, u int UNIQUE, v varchar(3))",
		"exclusion":        "(k int PRIMARY KEY, u int, v varchar(3), EXCLUDE (u WITH =) WHERE (v <> 'v0'))",
		"expression":       "(k int PRIMARY KEY, u int, v varchar(3)); CREATE INDEX ON t ((1 / (u - 77)))",
		"numeric key":      "(k numeric PRIMARY KEY, u int UNIQUE, v varchar(3))",
		"partitioned":      "(k int PRIMARY KEY, u int, v varchar(3)) PARTITION BY LIST (k); CREATE TABLE p PARTITION OF t DEFAULT; CREATE UNIQUE INDEX ON p (u)",
		"keyless":          "(k int, u int, v varchar(3))",
		"keyless, indexed": "(k int, u int UNIQUE, v varchar(3))",
	} {
		t.Run(name, func(t *testing.T) {
			r, seed := newRig(t), rand.Uint64()
			t.Log("seed", seed)
			r.sql("CREATE TABLE t " + definition + "; CREATE SCHEMA model; SET search_path = model; CREATE TABLE t " + definition)
			r.sql("CREATE TABLE kv (key bytea PRIMARY KEY, value jsonb)")
			w := &workload{Rand: rand.New(rand.NewPCG(seed, 0)), keyed: !strings.HasPrefix(name, "keyless"), rows: map[int]modelRow{}}
			w.source = r.table("t", map[bool]string{true: "*"}[w.keyed]+"k "+map[bool]string{true: "numeric", false: "integer"}[name == "numeric key"],
				"u integer", "v character varying/7")
			r.apply(span.Truncate("kv"))
			rejections := 0
			for range 25 {
				rejections += r.compareRound(w)
			}
			if rejections == 0 || rejections > int(r.at)/2 {
				t.Fatalf("%d of %d entries were rejected, which tests too little", rejections, r.at)
			}
		})
	}
}

// compareRound gives both some entries, skipping those that are rejected, and returns how many were.
func (r *rig) compareRound(w *workload) int {
	var entries [][]span.Mutation
	var want, got []uint64
	for i := range 1 + w.IntN(30) {
		var mutations []span.Mutation
		var sql strings.Builder
		for _, s := range w.entry() {
			mutations = append(mutations, s.mutation)
			sql.WriteString(s.sql + ";")
		}
		entries = append(entries, mutations)
		if r.admin.Exec(r.t.Context(), sql.String()).Close() != nil {
			want = append(want, r.at+1+uint64(i))
		}
	}
	committer, rest := apply.Committer{Store: r.store, Log: mainLog}, r.next(entries...)
	for r.at = rest.To().Index(); ; {
		pos, rejection, err := committer.Commit(r.t.Context(), []span.Span{rest})
		check.OK(r.t, err)
		if rejection == nil {
			break
		}
		got = append(got, rejection.Index)
		_, rest = rest.Cut(rejection.Index)
		check.OK(r.t, committer.Move(r.t.Context(), span.Move(pos, rest.From())))
	}
	check.Equal(r.t, got, want)
	for _, table := range []string{"t", "kv"} {
		r.want("SELECT x::text FROM public."+table+" x ORDER BY 1", r.sql("SELECT x::text FROM model."+table+" x ORDER BY 1"))
	}
	return len(got)
}

type modelRow struct {
	u int
	v string
}

// A workload mostly writes what a source with a unique column u could have.
type workload struct {
	*rand.Rand
	source source
	keyed  bool
	rows   map[int]modelRow // as if no entry were rejected
	fresh  int
}

func (w *workload) entry() (steps []step) {
	if w.IntN(40) == 0 {
		return w.bulk()
	}
	for range 1 + w.IntN(5) {
		k, other := w.IntN(8), w.IntN(8)
		a, b := w.rows[k], w.rows[other]
		w.fresh++
		unused, v := 1000+w.fresh, fmt.Sprint("v", w.IntN(3))
		switch n := w.IntN(100); {
		case n < 15 && k != other && a.u != 0 && b.u != 0: // a swap
			steps = w.put(w.put(w.put(steps, k, modelRow{unused, v}), other, modelRow{a.u, v}), k, modelRow{b.u, v})
		case n < 20 && a.u != 0: // a change of key
			steps = w.put(w.delete(steps, k), other, a)
		case n < 35 && a.u != 0:
			steps = w.put(steps, k, modelRow{a.u, v})
		case n < 40: // a delete of what is only about to come
			w.rows[k] = modelRow{unused, v}
			steps = w.put(w.delete(steps, k), k, modelRow{unused, v})
		case n < 55:
			steps = w.put(steps, k, modelRow{unused, v})
		case n < 70:
			steps = w.delete(steps, k)
		case n < 74: // bad, perhaps, though only for a moment
			bad := []modelRow{{b.u, v}, {77, v}, {unused, "bad"}, {unused, "long"}}[w.IntN(4)]
			steps = w.put(w.put(steps, k, bad), k, modelRow{unused, v})
		case n < 75:
			clear(w.rows)
			steps = append(steps, step{w.source.truncate(), "DELETE FROM t"})
		default:
			steps = append(steps, w.keyValue())
		}
	}
	return steps
}

// bulk writes enough rows for COPY. One of them may be there already.
func (w *workload) bulk() (steps []step) {
	for i := range 300 {
		k := 100 + w.fresh
		w.fresh++
		if i == 151 && w.IntN(2) == 0 {
			k = w.IntN(8)
		}
		steps = w.put(steps, k, modelRow{1000 + w.fresh, "v1"})
	}
	return steps
}

func (w *workload) put(steps []step, k int, row modelRow) []step {
	sql := fmt.Sprintf("INSERT INTO t VALUES (%d, %d, '%s')", k, row.u, row.v)
	if w.keyed {
		sql += " ON CONFLICT (k) DO UPDATE SET u = excluded.u, v = excluded.v"
	} else {
		steps = w.delete(steps, k)
	}
	w.rows[k] = row
	return append(steps, step{w.source.put(k, row.u, row.v), sql})
}

func (w *workload) delete(steps []step, k int) []step {
	row, sql := w.rows[k], fmt.Sprint("DELETE FROM t WHERE k = ", k)
	if !w.keyed {
		sql = fmt.Sprintf("DELETE FROM t WHERE ctid = (SELECT ctid FROM t WHERE (k, u, v) = (%d, %d, '%s') LIMIT 1)", k, row.u, row.v)
	}
	delete(w.rows, k)
	return append(steps, step{w.source.delete(k, row.u, row.v), sql})
}

func (w *workload) keyValue() step {
	key := fmt.Sprint("k", w.IntN(3))
	upsert := "INSERT INTO kv VALUES ('%s', '%v') ON CONFLICT (key) DO UPDATE SET value = "
	switch w.IntN(5) {
	case 0:
		return step{span.Delete("kv", []byte(key)), "DELETE FROM kv WHERE key = '" + key + "'"}
	case 1:
		value := []string{"1", "-2", "3", "1.0", `"x"`, "{"}[w.IntN(6)]
		return step{put("kv", key, value), fmt.Sprintf(upsert+"excluded.value", key, value)}
	}
	delta := []int64{1, -1, 5, 1, -1, math.MaxInt64, -math.MaxInt64}[w.IntN(7)]
	return step{span.Add("kv", []byte(key), delta), fmt.Sprintf(upsert+"to_jsonb(kv.value::text::bigint + %[2]d)", key, delta)}
}

func TestARowThatIsReplacedInItsSpanIsStillChecked(t *testing.T) {
	r := newRig(t)
	r.sql("CREATE TABLE t (k int PRIMARY KEY, n int NOT NULL, narrow smallint, v varchar(3))")
	s := r.table("t", "*k integer", "n integer", "narrow integer", "v text")
	last := s.put(1, 2, 0, "v")
	r.rejects("not-null", s.put(1, nil, 0, "v"), last)
	r.rejects("out of range", s.put(1, 1<<40, 0, "v"), last)
	r.rejects("out of range", s.put(1, 1, 1<<20, "v"), s.put(1, 2, 1<<20, "v"), last)
	r.rejects("would change", s.put(1, 1, 0, "long"), s.put(1, 2, 0, "long"), last)
	r.apply(s.put(1, 1, 0, "v"), last)
	r.want("SELECT n FROM t", "2")
}
