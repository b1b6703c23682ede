package source

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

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
	if len(s.book.read().Tables) > 0 {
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
	found, err := snap.lookUp(ctx, s.Slot, tables)
	if err != nil {
		return err
	}
	defer s.post(func(b *board) { b.copying = nil })
	for i, t := range tables {
		if found[i].unfit(t.Placement) != nil || found[i].Membership == 0 {
			continue // it has changed since the survey, and the next will say how
		}
		switch err := s.copyTable(ctx, snap, t, found[i]); {
		case errors.Is(err, errRewritten):
			return nil
		case errors.Is(err, errUnfit), errors.Is(err, pg.ErrRowTooLarge), strings.HasPrefix(pg.Code(err), dataException):
			// Another try would meet the same row.
			return s.turnPage(ctx, t, found[i], fmt.Sprint("its copy stopped at a row: ", pg.Plain(err)))
		case err != nil:
			return fmt.Errorf("copying %v: %w", t.Name, err)
		}
		if err := s.turnPage(ctx, t, found[i], ""); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) copyTable(ctx context.Context, snap *snapshot, t Table, f *facts) error {
	v, err := snap.view(ctx, t, f)
	if err != nil {
		return err
	}
	if err := s.log.AddSchema(v.schema); err != nil {
		return err
	}
	c := &copying{name: t.Name.String(), estimate: f.Rows}
	s.post(func(b *board) { b.copying = c })
	s.logger.Info("copying a table", "table", c.name, "estimated_rows", c.estimate)
	j := s.journal
	j.begin(snap.lsn)
	if err := j.add(ctx, 0, v.truncate()); err != nil {
		return err
	}
	err = snap.each(ctx, v, func(put span.Mutation) error {
		c.rows.Add(1)
		return j.add(ctx, 0, put)
	})
	if err != nil {
		return err
	}
	return j.end(ctx, snap.lsn)
}

// turnPage has a table follow the stream, once all of its copy is durable.
func (s *session) turnPage(ctx context.Context, t Table, f *facts, diverged string) error {
	if err := s.journal.flush(ctx); err != nil {
		return err
	}
	return s.book.write(func(st *state) {
		st.Tables[t.Name.String()] = page{Placement: t.Placement, Shape: f.shape(), Diverged: diverged}
	})
}
