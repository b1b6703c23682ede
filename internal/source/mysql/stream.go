package mysql

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	wire "github.com/go-mysql-org/go-mysql/mysql"
	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/exam"
	driver "github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/internal/driver/mysql/binlog"
	"github.com/logplayer/logplayer/span"
)

// A stream appends the binlog's transactions. It has the turn while it applies one.
type stream struct {
	*session
	// These are of the transaction that is being applied: where it begins, the checkpoint after it, and its origin.
	offset connector.Offset
	next   *checkpoint
	origin span.Origin
	// change numbers a row by its event and its place there, so that it is the same on each try. The log has those before known.
	change, known uint64

	// held has small XA transactions that are prepared, by their ids. Any other is read again when it commits.
	held      map[string]*binlog.Group
	heldBytes int64
	savedAt   time.Time
	savedFile string
	rows      rowScratch
}

const (
	// queuedGroups lets the binlog be read while earlier transactions are decoded.
	queuedGroups = 32
	// saveEvery is how often the checkpoint moves while only other tables are busy.
	saveEvery    = 30 * time.Second
	maxHeldBytes = 16 << 20
	// maxPrepared keeps the checkpoint within its limit.
	maxPrepared = 100
)

func scratchFile() (*os.File, error) { return exam.ScratchFile(os.TempDir()) }

func (s *session) stream(ctx context.Context, reader *binlog.Reader) error {
	groups := make(chan *binlog.Group, queuedGroups)
	st := &stream{session: s, held: map[string]*binlog.Group{}, savedAt: time.Now(), savedFile: s.at.Load().File}
	both, ctx := errgroup.WithContext(ctx)
	var ended error
	both.Go(func() error {
		defer close(groups)
		reader.Scratch = scratchFile
		ended = reader.Each(ctx, func(g *binlog.Group) error {
			select {
			case groups <- g:
			case <-ctx.Done():
				g.Close()
			}
			return context.Cause(ctx)
		})
		return nil
	})
	both.Go(func() error {
		if err := st.run(ctx, groups); err != nil {
			return err
		}
		return explain(s.at.Load(), ended) // which was set before the groups ended
	})
	err := both.Wait()
	for g := range groups {
		g.Close()
	}
	for _, g := range st.held {
		g.Close()
	}
	return err
}

// run returns nil once the groups have ended.
func (st *stream) run(ctx context.Context, groups <-chan *binlog.Group) error {
	for n := 0; ; n++ {
		if len(groups) == 0 || n%1024 == 0 {
			if err := st.save(ctx); err != nil {
				return err
			}
		}
		select {
		case g, more := <-groups:
			if !more {
				return st.feed.Flush(ctx)
			}
			if err := st.apply(ctx, g); err != nil {
				return err
			}
		case <-st.feed.Hurry():
		}
	}
}

// save appends what is batched. It stores a position that no entry has, if somebody waits for that or the server could purge the last.
func (st *stream) save(ctx context.Context) error {
	at, saved := st.at.Load(), st.feed.Checkpoint().Offset
	_, wanted := st.feed.Durable()
	if at.next() > saved && (saved < wanted && wanted <= at.next() || at.File != st.savedFile || time.Since(st.savedAt) > saveEvery) {
		st.savedAt, st.savedFile = time.Now(), at.File
		return st.feed.Advance(ctx, at.next())
	}
	return st.feed.Flush(ctx)
}

// apply closes the group, unless it holds it.
func (st *stream) apply(ctx context.Context, g *binlog.Group) (err error) {
	at := st.at.Load()
	if g.End.Order() <= at.Order() {
		g.Close()
		return nil
	}
	st.offset, st.next = at.offset(g.Begin), at.after(g)
	st.origin = span.Origin{Database: st.Database, Offset: uint64(st.offset), Transaction: g.GTID.Number, UnixMicro: int64(g.Time) * 1e6}
	events, isLost, err := st.decide(ctx, at, g)
	if err != nil {
		return err
	}
	defer events.Close()
	st.change, st.known = 0, st.feed.Begin(st.offset, uint64(st.offset))
	if isLost {
		st.invalidateAll("an XA transaction has committed whose changes are not in the binlog that the source has read")
	} else if events != nil {
		err = events.Each(func(e binlog.Event) error { return st.event(ctx, e) })
	}
	if err != nil {
		return err
	}
	st.feed.SetDetail(st.next)
	st.at.Store(st.next)
	return st.feed.End(ctx, st.next.next())
}

// decide returns the events that commit with a group, which may be nil. It closes or holds any others.
func (st *stream) decide(ctx context.Context, at *checkpoint, g *binlog.Group) (events *binlog.Group, isLost bool, err error) {
	if g.Prepares != "" { // even if the log has passed it on another server, which it may not have seen commit
		st.hold(g)
		return nil, false, nil
	}
	xid := cmp.Or(g.Commits, g.RollsBack)
	if xid == "" && !at.has(g) {
		return g, false, nil
	}
	g.Close()
	if xid == "" {
		return nil, false, nil
	}
	begin, isKnown := at.Prepared[xid]
	events, st.next.Prepared = st.held[xid], with(at.Prepared, xid, nil)
	if events != nil {
		st.heldBytes -= events.Size()
		delete(st.held, xid)
	}
	if g.RollsBack != "" || at.has(g) {
		events.Close()
		return nil, false, nil
	}
	if events == nil && isKnown {
		events, err = st.readAgain(ctx, begin, xid)
	}
	return events, events == nil, err
}

func (st *stream) hold(g *binlog.Group) {
	if len(st.next.Prepared) < maxPrepared {
		st.next.Prepared = with(st.next.Prepared, g.Prepares, &g.Begin)
	}
	const maxHeld = 10_000
	if st.heldBytes+g.Size() > maxHeldBytes || len(st.held) >= maxHeld || st.held[g.Prepares] != nil {
		g.Close()
		return
	}
	st.held[g.Prepares], st.heldBytes = g, st.heldBytes+g.Size()
}

var errFound = errors.New("the group has been read")

// readAgain returns nil for a prepared transaction that the server has purged.
func (st *stream) readAgain(ctx context.Context, begin binlog.Position, xid string) (found *binlog.Group, err error) {
	conn, err := st.connect(ctx, st.catalog.id)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	reader, err := binlog.FromPosition(ctx, conn.Conn, begin, binlog.Mark{})
	if err == nil {
		reader.Scratch = scratchFile
		err = reader.Each(ctx, func(g *binlog.Group) error { found = g; return errFound })
	}
	if found != nil && found.Prepares == xid {
		return found, nil
	}
	found.Close()
	if errors.Is(err, errFound) || driver.Code(err) == wire.ER_MASTER_FATAL_ERROR_READING_BINLOG {
		return nil, nil
	}
	return nil, err
}

func (st *stream) event(ctx context.Context, e binlog.Event) error {
	st.change = (st.change>>32 + 1) << 32
	switch {
	case e.IsTableMap():
		return st.mapTable(e)
	case e.HasRows():
		return st.changeRows(ctx, e)
	case st.change < st.known:
		return nil
	case e.HasStatement():
		return st.statement(ctx, e)
	}
	st.invalidateAll("the server has logged an incident, after which its binlog may lack changes")
	return nil
}

func (st *stream) invalidateAll(cause string) {
	st.history.forget(st.offset)
	for name := range st.feed.TableStates() {
		st.invalidate(name, cause)
	}
}

// add appends the mutations of one change to one table.
func (st *stream) add(ctx context.Context, mutations ...span.Mutation) error {
	st.rows.mutations = append(st.rows.mutations[:0], mutations...)
	return st.feed.Add(ctx, st.change, st.rows.mutations)
}

// withOrigin gives a mutation its origin, if a target wants that. The old row is JSON, or nil.
func (st *stream) withOrigin(m span.Mutation, before func() []byte) span.Mutation {
	if !st.feed.WantsOrigins(m.Table()) {
		return m
	}
	origin := st.origin
	if before != nil {
		origin.Before = before()
	}
	return m.WithOrigin(origin)
}
