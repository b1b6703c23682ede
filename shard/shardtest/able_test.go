package shardtest_test

import (
	"context"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/flawed"
	"github.com/logplayer/logplayer/internal/testkit/scratchlog"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/shard/shardtest"
	"github.com/logplayer/logplayer/span"
)

// A store gives the example's tables transactions, by working on a clone.
type store struct {
	mu        sync.Mutex
	tables    tables
	positions map[string]span.Position
	// misread, if it is set, is a flaw.
	misread func(span.Span) span.Span
}

func (s *store) Position(_ context.Context, log string) (span.Position, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.positions[log], nil
}

func clone(place map[string]rows) map[string]rows {
	cloned := map[string]rows{}
	for name, table := range place {
		cloned[name] = maps.Clone(table)
	}
	return cloned
}

func (s *store) Apply(_ context.Context, log string, sp span.Span) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.positions[log] != sp.From() {
		return shard.ErrMoved
	}
	if s.misread != nil {
		sp = s.misread(sp)
	}
	next := tables{clone(s.tables.shown), clone(s.tables.copies)}
	for e := range sp.Entries() {
		if err := next.apply(e); err != nil {
			return err
		}
	}
	s.tables, s.positions[log] = next, sp.To()
	return nil
}

func (s *store) rows(_ context.Context, table string) (rows, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tables.shown[table], nil
}

func ableOptions(misread func(span.Span) span.Span) shardtest.Options[*store] {
	s := &store{positions: map[string]span.Position{}, misread: misread}
	return shardtest.Options[*store]{
		Open:  func(context.Context) (*store, error) { return s, nil },
		Crash: func(*store) error { return nil },
		Keys: func(ctx context.Context, s *store) ([]string, error) {
			table, err := s.rows(ctx, scratchlog.Table)
			return slices.Collect(maps.Keys(table)), err
		},
		Rows: func(ctx context.Context, s *store, table string) (rows, error) { return s.rows(ctx, table) },
	}
}

func TestTheManualsAbleStorePasses(t *testing.T) {
	check.OK(t, shardtest.Check(t.Context(), ableOptions(nil)))
	_, example, _ := strings.Cut(string(check.Must(os.ReadFile("tables_test.go"))), "from here on.\n\n")
	check.Contains(t, string(check.Must(os.ReadFile("../../docs/shards.md"))), "```go\n"+example+"```")
}

// replacing returns the flaw of taking each mutation for another one.
func replacing(replace func(span.Mutation) span.Mutation) func(span.Span) span.Span {
	return func(s span.Span) span.Span {
		var b span.Builder
		for e := range s.Entries() {
			for m := range e.Mutations() {
				b.Add(e, replace(m))
			}
		}
		return b.Span(s.From(), s.To()).WithSchemas(s.Schemas())
	}
}

// mistaking returns the flaw of taking one kind of alter for another.
func mistaking(kind, other span.AlterKind) func(span.Span) span.Span {
	return replacing(func(m span.Mutation) span.Mutation {
		if a, _ := m.Alteration(); m.Op() == span.OpAlter && a.Kind == kind {
			return m.WithValue(span.Alter(a.Before, span.Alteration{Kind: other}).Value())
		}
		return m
	})
}

func TestCatchesAStoreThatIsNotAsAbleAsItSays(t *testing.T) {
	overwrites := replacing(func(m span.Mutation) span.Mutation {
		if m.Partial() {
			return span.Put(m.Table(), m.Key(), m.Value())
		}
		return m
	})
	for want, flaw := range map[string]func(span.Span) span.Span{
		"partial puts: after a partial put,":  overwrites,
		"alters: after an alter that renames": mistaking(span.ChangeTable, span.CancelCopy),
		"copies: after copied rows,":          flawed.WithoutCopies,
		"copies: after a cancelled copy,":     mistaking(span.CancelCopy, span.EndCopy),
		"a drop: after a drop,":               mistaking(span.DropTable, span.CancelCopy),
	} {
		check.Error(t, shardtest.Check(t.Context(), ableOptions(flaw)), want)
	}

	forgetful := ableOptions(nil)
	forgetful.Crash = func(s *store) error { s.tables.copies = nil; return nil }
	check.Error(t, shardtest.Check(t.Context(), forgetful), "copies: after the end of a copy,")

	unreadable := ableOptions(nil)
	unreadable.Rows = nil
	check.Error(t, shardtest.Check(t.Context(), unreadable), "Set the option Rows")
}
