package delta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/driver/bucket"
	"github.com/logplayer/logplayer/span"
)

// A Lake is a store that gives each table of the log a Delta table of its own.
//
// No commit spans two Delta tables. So each has its own position, which is that of its last entry, and takes each entry
// exactly once by that. The lake's position is one up to which all of them are complete. It is kept in the catalog, a
// Delta table with no rows, which also has the index that each table has reached or is about to.
//
// A span is three steps: the catalog says which tables it is for, those commit, and the catalog takes the span's end. A
// crash may leave some tables ahead of the lake. They pass over what they have when it comes again, and must find their
// last entry in it, or the log is no longer the one that they were fed from.
type Lake struct {
	Options
	files   bucket.Bucket
	pattern Pattern
	logger  *slog.Logger
	catalog *Store
	// turn has a value during each call that changes the tables, or needs them to stay as they are.
	turn chan struct{}

	mu     sync.Mutex
	tables map[string]*Store // by their names in the log; nil once the lake is closed
}

// OpenLake returns a store for the tables that a pattern places in a bucket. It reads nothing yet.
func OpenLake(files bucket.Bucket, pattern Pattern, o Options, logger *slog.Logger) *Lake {
	o.isOfLake = true
	o = o.withShared()
	catalog := Open(bucket.Under(files, pattern.catalog()), Options{shared: o.shared}, logger)
	return &Lake{Options: o, files: files, pattern: pattern, logger: logger, catalog: catalog, turn: make(chan struct{}, 1), tables: map[string]*Store{}}
}

// Close closes all its tables.
func (l *Lake) Close() error {
	err := l.catalog.Close()
	l.mu.Lock()
	tables := l.tables
	l.tables = nil
	l.mu.Unlock()
	for _, s := range tables {
		err = errors.Join(err, s.Close())
	}
	return err
}

func (l *Lake) table(name string) (*Store, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tables == nil {
		return nil, errClosed
	}
	if l.tables[name] == nil {
		folder := l.pattern.folderOf(name)
		l.tables[strings.Clone(name)] = Open(bucket.Under(l.files, folder), l.Options, l.logger.With("folder", folder))
	}
	return l.tables[name], nil
}

// Position implements shard.Store.
func (l *Lake) Position(ctx context.Context, log string) (span.Position, error) {
	return l.catalog.Position(ctx, log)
}

func (l *Lake) inTurn(ctx context.Context, f func() error) error {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
		return f()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Apply implements shard.Store.
func (l *Lake) Apply(ctx context.Context, log string, sp span.Span) error {
	return l.inTurn(ctx, func() error {
		if !goesForward(sp) {
			return l.move(ctx, log, sp, false)
		}
		for {
			if err := l.deliver(ctx, log, sp); !errors.Is(err, errStale) {
				return err
			}
		}
	})
}

func (l *Lake) deliver(ctx context.Context, log string, sp span.Span) error {
	reached, all, err := l.readCatalog(ctx, log, sp.From())
	if err != nil {
		return err
	}
	shares := sharesOf(sp, reached)
	if err := l.pattern.checkDistinct(shares, all); err != nil {
		return err
	}
	err = forEach(shares, func(s *share) error { return l.prepare(ctx, log, s) })
	writing := slices.DeleteFunc(slices.Clone(shares), func(s *share) bool { return s.end == nil })
	if err == nil && len(writing) > 0 {
		err = l.updateCatalog(ctx, log, sp.From(), sp.From(), func(t *table) (actions []action) {
			now := t.reached(log) // another player may have announced a longer span
			for _, s := range writing {
				actions = append(actions, reachedAction(log, s.name, max(s.reached, now[s.name])))
			}
			return actions
		})
	}
	failure := forEach(writing, func(s *share) error { return inTable(s.name, s.end(err == nil)) })
	if err := cmp.Or(err, failure); err != nil {
		return err
	}
	return l.updateCatalog(ctx, log, sp.From(), sp.To(), func(t *table) (actions []action) {
		now := t.reached(log)
		for _, s := range shares {
			if now[s.name] != s.reached && now[s.name] <= sp.To().Index() { // it was announced, and then skipped
				actions = append(actions, reachedAction(log, s.name, s.reached))
			}
		}
		return actions
	})
}

// inTable names the table that an error is about. That its position has moved means that another player is at work.
func inTable(name string, err error) error {
	switch {
	case errors.Is(err, connector.ErrMoved):
		return errStale
	case err == nil || strings.Contains(err.Error(), fmt.Sprintf("table %q", name)):
		return err
	}
	return fmt.Errorf("table %q: %w", name, err)
}

// prepare writes the files for what a table lacks of its share.
func (l *Lake) prepare(ctx context.Context, log string, s *share) error {
	store, err := l.table(s.name)
	if err != nil {
		return err
	}
	pos, err := store.Position(ctx, log)
	if err != nil {
		return inTable(s.name, err)
	}
	lacking, err := s.lackedAt(pos)
	if err != nil {
		return reject(s.name, needsReseed("its Delta table %w", err))
	}
	s.reached = max(pos.Index(), lacking.To().Index())
	if lacking.Size() > 0 {
		s.end, err = store.prepare(ctx, log, lacking)
	}
	return inTable(s.name, err)
}

// Empty implements shard.Emptier.
func (l *Lake) Empty(ctx context.Context, log string, move span.Span) error {
	return l.inTurn(ctx, func() error { return l.move(ctx, log, move, true) })
}

// move takes each table to a position, and empties it if it is told to. Meanwhile the lake is at a position of no log, so
// that one which is left half moved takes no deliveries.
func (l *Lake) move(ctx context.Context, log string, move span.Span, empty bool) error {
	own, all, err := l.readCatalog(ctx, log, move.From())
	if err != nil {
		return err
	}
	if empty {
		own = all
	}
	between := span.NewPosition(connector.SeedingID, rand.Uint64(), 0, move.To().Selector())
	if err := l.updateCatalog(ctx, log, move.From(), between, func(*table) []action { return nil }); err != nil {
		return err
	}
	err = l.withEach(own, func(s *Store) error {
		pos, err := s.Position(ctx, log)
		switch {
		case err != nil:
			return err
		case empty:
			return s.Empty(ctx, log, span.Move(pos, move.To()))
		}
		return s.Apply(ctx, log, span.Move(pos, move.To()))
	})
	if err != nil {
		return err
	}
	return l.updateCatalog(ctx, log, between, move.To(), func(t *table) (actions []action) {
		for name := range own {
			actions = append(actions, reachedAction(log, name, move.To().Index()))
		}
		for _, other := range t.logsBesides(log) {
			if empty {
				actions = append(actions, t.positionActions(other, span.Position{})...)
				for name := range t.reached(other) {
					actions = append(actions, reachedAction(other, name, 0))
				}
			}
		}
		return actions
	})
}

func (l *Lake) withEach(tables map[string]uint64, f func(*Store) error) error {
	return forEach(slices.Sorted(maps.Keys(tables)), func(name string) error {
		s, err := l.table(name)
		if err != nil {
			return err
		}
		return inTable(name, f(s))
	})
}

// CheckReseed implements connector.ReseedChecker.
func (l *Lake) CheckReseed(ctx context.Context, log string, schemas ...span.Schema) error {
	pos, err := l.Position(ctx, log)
	if err != nil {
		return err
	}
	_, all, err := l.readCatalog(ctx, log, pos)
	if err != nil {
		return err
	}
	byTable := map[*Store][]span.Schema{}
	for _, schema := range schemas {
		s, err := l.table(schema.Table())
		if err != nil {
			return err
		}
		all[schema.Table()], byTable[s] = 0, []span.Schema{schema}
	}
	return l.withEach(all, func(s *Store) error { return s.CheckReseed(ctx, log, byTable[s]...) })
}

// ExplainMark implements connector.Marker.
func (*Lake) ExplainMark(pos span.Position, _, target string) error {
	if pos.LogID() != restoredID {
		return nil
	}
	return problem.Errorf("another engine has changed the lake's catalog").Fix("To rebuild the lake's tables: logplayer target reseed %s", words.Arg(target))
}
