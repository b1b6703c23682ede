//go:build postgres

package postgres_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/internal/target/postgres"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/mysqltest"
	"github.com/logplayer/logplayer/span"
)

// ofMySQL returns a MySQL source's table with a column id and one of each type, and the maker of a row with each type's nth value.
func (r *rig) ofMySQL(name string, key ...string) (source, func(id, n int) []any) {
	columns := []span.Column{mysqltest.Sample{Type: "int"}.Column("id")}
	for i, sample := range mysqltest.Samples {
		columns = append(columns, sample.Column(fmt.Sprint("c", i)))
	}
	return r.source(name, columns, key...), func(id, n int) []any {
		row := []any{id}
		for _, sample := range mysqltest.Samples {
			row = append(row, sample.Values[n])
		}
		return row
	}
}

// verifies checks that verify finds just the rows of some puts, and no type that it objects to.
func (r *rig) verifies(s source, puts ...span.Mutation) {
	r.t.Helper()
	view := check.Must(postgres.OpenView(r.t.Context(), check.Must(pg.ParseURL(r.url)), mainLog, []span.Schema{s.Schema}))
	defer view.Close()
	check.Equal(r.t, check.Must(view.OtherTypes(r.t.Context(), s.Schema)), nil)
	var got, want []string
	check.OK(r.t, view.Each(r.t.Context(), s.Schema, func(key, value []byte) error {
		got = append(got, string(key)+string(value))
		return nil
	}))
	for _, m := range puts {
		want = append(want, string(m.Key())+string(m.Value()))
	}
	check.Equal(r.t, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

// applyWithRemedies runs the statements that rejections name until an entry goes in, and returns their causes.
func (r *rig) applyWithRemedies(mutations ...span.Mutation) (causes []string) {
	r.t.Helper()
	for err := r.try(mutations); err != nil; err = r.try(mutations) {
		cause, remedy := problem.Split(err)
		_, statements, _ := strings.Cut(remedy, "Run in the target: ")
		if !isRejection(err) || statements == "" || slices.Contains(causes, cause) {
			r.t.Fatal(err)
		}
		r.sql(statements)
		causes = append(causes, cause)
	}
	return causes
}

func TestEachTypeOfMySQLArrivesExactly(t *testing.T) {
	r := newRig(t)
	for _, key := range [][]string{{"id"}, nil} {
		for _, n := range sizes {
			s, row := r.ofMySQL(fmt.Sprintf("shop.t%d%d", n, len(key)), key...)
			puts := many(n+1, func(i int) span.Mutation { return s.put(row(i, i%2)...) })
			r.apply(puts...)
			r.apply(s.delete(row(0, 0)...))
			r.verifies(s, puts[1:]...)
		}
	}
	r.want("SELECT pg_typeof(c4), c4, c6, c25 FROM shop.t11", "numeric|0|1.50|25:00:00")
	r.want("SELECT numeric_precision, numeric_scale FROM information_schema.columns WHERE table_name = 't11' AND column_name = 'c7'", "65|30")
}

func TestWhatOnlyMySQLHoldsIsRejectedWithARemedyThatKeepsIt(t *testing.T) {
	for _, key := range [][]string{{"id"}, {"c13", "c22"}, nil} {
		for _, inCopy := range []bool{false, true} {
			r := newRig(t)
			s, row := r.ofMySQL("shop.t", key...)
			mark := func(kind span.AlterKind) span.Mutation {
				return span.Alter(s.Schema, span.Alteration{Kind: kind, Before: s.Schema}).AsCopied(span.RepairCopy)
			}
			plain, odd := s.put(row(1, 0)...), s.put(row(2, 2)...)
			r.apply(plain)
			entry := []span.Mutation{odd}
			if inCopy {
				r.apply(mark(span.BeginCopy), plain.AsCopied(span.RepairCopy))
				entry = []span.Mutation{odd.AsCopied(span.RepairCopy), mark(span.EndCopy)}
			}
			causes := r.applyWithRemedies(entry...)
			check.Equal(t, len(causes), 6)
			check.Contains(t, strings.Join(causes, "\n"), `column "c13" has a NUL`, `column "c24" has "0000-00-00 00:00:00+00", which is no date`)
			r.verifies(s, plain, odd)
			r.apply(s.delete(row(2, 2)...))
			r.verifies(s, plain)
		}
	}
}

func TestSoIsSuchAValueAsANewColumnsDefault(t *testing.T) {
	r := newRig(t)
	after, row := r.ofMySQL("shop.t", "id")
	before := r.source("shop.t", after.Columns()[:1], "id")
	whole := after.put(row(1, 2)...)
	r.apply(before.put(1))
	check.Equal(t, len(r.applyWithRemedies(span.Alter(after.Schema, span.Alteration{Before: before.Schema, Defaults: whole.Value()}))), 6)
	r.verifies(after, whole)
}
