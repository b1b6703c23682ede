package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/span"
)

var errSnapshotTimeout = errors.New("open transactions hold up the snapshot")

// copyTables takes a snapshot, streams up to it, and appends each table as a truncate and its rows.
// The stream passes over a table until it has a state, so each change is in exactly one of the two.
func (s *session) copyTables(ctx context.Context, tables []table, timeout time.Duration) error {
	s.feed.Connected()
	s.feed.SetDelay(openTransactions)
	limited := ctx
	if len(s.feed.TableStates()) > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	snap, err := takeSnapshot(limited, s.URL)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		return errSnapshotTimeout
	} else if err != nil {
		return fmt.Errorf("cannot take a snapshot: %w", err)
	}
	defer snap.close()
	s.feed.SetDelay("")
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

func (s *session) appendTables(ctx context.Context, snap *snapshot, tables []table) error {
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
		views[i], err = snap.view(ctx, t, found[i], found[i].money.scale)
		if err != nil {
			return fmt.Errorf("copying %v: %w", t.Name, err)
		}
		schemas = append(schemas, views[i].schema)
	}
	// If there is no room for all of the schemas, each table tries for its own.
	if err := s.feed.AddSchemas(schemas...); err != nil && !errors.Is(err, connector.ErrNoRoomForSchemas) {
		return err
	}
	for i, v := range views {
		if v.mapper == nil {
			continue
		}
		err := s.feed.Copy(ctx, snap.Offset(), v, &tableDetail{Shape: found[i].shape(), MoneyScale: found[i].money.scale})
		if errors.Is(err, errRewritten) {
			return nil // the next round takes another snapshot
		}
		if err != nil {
			return fmt.Errorf("copying %v: %w", tables[i].Name, err)
		}
	}
	return nil
}
