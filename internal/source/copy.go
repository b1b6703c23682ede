package source

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/logplayer/logplayer/internal/logservice"
	"github.com/logplayer/logplayer/internal/pg"
	"github.com/logplayer/logplayer/span"
)

var errImpatient = errors.New("open transactions hold up the snapshot")

// A copying is the table that is being copied.
type copying struct {
	name     string
	estimate uint64
	rows     atomic.Uint64
}

// copyTables takes a snapshot, streams up to it, and appends each table as a truncate and its rows.
// The stream passes over a table until it has a page, so each change is in exactly one of the two.
func (s *session) copyTables(ctx context.Context, tables []Table, patience time.Duration) error {
	s.post(func(b *board) { b.failure, b.delayed = nil, true })
	limited := ctx
	if len(s.book.allPages()) > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	snap, err := takeSnapshot(limited, s.URL)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		return errImpatient
	} else if err != nil {
		return fmt.Errorf("cannot take a snapshot: %w", err)
	}
	defer snap.close()
	s.post(func(b *board) { b.delayed = false })
	st, err := s.openStream(ctx)
	if err != nil {
		return err
	}
	st.stopAt(snap.lsn)
	if err := st.run(ctx); err != nil {
		return err
	}
	return s.appendTables(ctx, snap, tables)
}

func (s *session) appendTables(ctx context.Context, snap *snapshot, tables []Table) error {
	found, err := snap.lookUp(ctx, s.Slot, tables)
	if err != nil {
		return err
	}
	views := make([]view, len(tables))
	var schemas []span.Schema
	for i, t := range tables {
		if found[i].unfit(t.Placement) != nil || found[i].Membership == 0 {
			continue // it has changed since the survey, and the next will say how
		}
		if views[i], err = snap.view(ctx, t, found[i], found[i].money.scale); err != nil {
			return fmt.Errorf("copying %v: %w", t.Name, err)
		}
		schemas = append(schemas, views[i].schema)
	}
	// If there is no room for all of the schemas, each table tries for its own.
	if err := s.log.AddSchemas(schemas...); err != nil && !errors.Is(err, logservice.ErrNoRoomForSchemas) {
		return err
	}
	defer s.post(func(b *board) { b.copying = nil })
	for i, t := range tables {
		if views[i].mapper == nil {
			continue
		}
		diverged, err := s.copyTable(ctx, snap, views[i])
		switch {
		case errors.Is(err, errRewritten):
			return nil
		case errors.Is(err, logservice.ErrNoRoomForSchemas):
			diverged = fmt.Sprint("it was not copied: ", err)
		case strings.HasPrefix(pg.Code(err), dataException):
			// Another try would meet the same row. The error has ended the snapshot.
			return s.turnPage(ctx, t, found[i], fmt.Sprint("its copy stopped at a row: ", pg.Plain(err)))
		case err != nil:
			return fmt.Errorf("copying %v: %w", t.Name, err)
		}
		if err := s.turnPage(ctx, t, found[i], diverged); err != nil {
			return err
		}
	}
	return nil
}

// copyTable appends every row that the log can hold, and says which it cannot.
func (s *session) copyTable(ctx context.Context, snap *snapshot, v view) (diverged string, err error) {
	if err := s.log.AddSchemas(v.schema); err != nil {
		return "", err
	}
	c := &copying{name: v.schema.Table(), estimate: v.facts.Rows}
	s.post(func(b *board) { b.copying = c })
	s.logger.Info("copying a table", "table", c.name, "estimated_rows", c.estimate)
	j := s.journal
	j.begin(snap.lsn)
	if err := j.add(ctx, 0, v.truncate()); err != nil {
		return "", err
	}
	var omitted omissions
	err = snap.each(ctx, v, j.maxEntry, func(put span.Mutation, left *omission) error {
		if left != nil {
			s.logLeftOut(c.name, left.row, left.cause)
			omitted.add(left)
			return nil
		}
		c.rows.Add(1)
		return j.add(ctx, 0, put)
	})
	if err != nil {
		return "", err
	}
	return omitted.String(), j.end(ctx, snap.lsn)
}

// omissions are the rows that a copy has left out. The daemon's log names them all.
type omissions struct {
	first []string
	count int
}

func (o *omissions) add(left *omission) {
	const named = 3
	o.count++
	if o.count <= named {
		o.first = append(o.first, fmt.Sprintf("%s, since %v", left.row, left.cause))
	}
}

func (o *omissions) String() string {
	if o.count == 0 {
		return ""
	}
	text := "its copy left out " + strings.Join(o.first, "; ")
	if rest := o.count - len(o.first); rest > 0 {
		text += fmt.Sprintf("; and %d more, which the daemon's log names", rest)
	}
	return text
}

// turnPage has a table follow the stream, once all of its copy is durable.
func (s *session) turnPage(ctx context.Context, t Table, f *facts, diverged string) error {
	if err := s.journal.flush(ctx); err != nil {
		return err
	}
	return s.book.write(func(e *edit) {
		e.put(t.Name.String(), page{Placement: t.Placement, Shape: f.shape(), MoneyScale: f.money.scale, Diverged: diverged})
	})
}
