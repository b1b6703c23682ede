package postgres

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// A slot is a row of pg_replication_slots, with what else must hold for it to be read.
type slot struct {
	Exists, Ours, Lost, Published bool
	Confirmed                     LSN
}

func (c *catalog) slot(ctx context.Context, name string) (s slot, err error) {
	err = c.queryJSON(ctx, &s, `SELECT json_build_object('Exists', true, 'Ours', plugin = 'pgoutput' AND database = current_database(),
			'Lost', wal_status = 'lost' OR restart_lsn IS NULL OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL,
			'Confirmed', confirmed_flush_lsn - '0/0', 'Published', EXISTS (SELECT FROM pg_publication WHERE pubname = $1))
		FROM pg_replication_slots s WHERE slot_name = $1`, name)
	return s, err
}

// attach makes sure that the slot goes on from the checkpoint, and makes both at first.
func (s *session) attach(ctx context.Context) error {
	var server struct {
		Standby bool
		Level   string
	}
	err := s.catalog.queryJSON(ctx, &server, `SELECT json_build_object('Standby', pg_is_in_recovery(), 'Level', current_setting('wal_level'))`)
	switch {
	case err != nil:
		return err
	case server.Standby:
		return problem.Errorf("%v is a standby", s.URL).Fix("Promote it, or point the url at the primary")
	case server.Level != "logical":
		return problem.Halt(problem.Errorf("wal_level is %s", server.Level).
			Fix("Run ALTER SYSTEM SET wal_level = logical; and restart PostgreSQL"))
	}
	system, err := pglogrepl.IdentifySystem(ctx, s.catalog.conn.PgConn())
	if err != nil {
		return err
	}
	if s.feed.Phase() != connector.Following {
		return s.create(ctx, system)
	}
	format, err := s.feed.ReadDetail(&s.history)
	if err != nil {
		return err
	}
	if at := s.feed.Checkpoint(); format == 1 { // it has no mark, so nothing is known of what came before it
		s.history.Last.LSN = LSN(max(at.Offset-1, at.Commit))
	}
	if err := s.checkHistory(ctx, system); err != nil {
		return err
	}
	s.history.Timeline = system.Timeline
	s.setHistory(s.history)
	_, err = s.checkSlot(ctx)
	return err
}

func (s *session) checkHistory(ctx context.Context, system pglogrepl.IdentifySystemResult) error {
	at := s.history
	if at.System != system.SystemID {
		return connector.Break{Cause: problem.Errorf("the url now reaches another cluster (%s, and it was %s)", system.SystemID, at.System).
			Fix("If that is a mistake, put it back")}
	}
	shared := system.XLogPos // up to where the server has the WAL that was read
	if at.Timeline != system.Timeline {
		var err error
		shared, err = s.forkOf(ctx, at.Timeline, system.Timeline)
		if err != nil {
			return err
		}
	}
	if needed := max(s.appendedTo(), at.Last.LSN); shared < needed {
		return connector.LastingBreakf("the log has changes up to %v, and the server shares that history only up to %v: "+
			"it was promoted from behind or restored, so targets may have rows that it lacks", needed, shared)
	}
	return nil
}

// forkOf returns where a timeline of the server left an earlier one, or 0 if it does not come from that.
func (s *session) forkOf(ctx context.Context, earlier, timeline int32) (LSN, error) {
	if timeline < earlier {
		return 0, nil
	}
	history, err := pglogrepl.TimelineHistory(ctx, s.catalog.conn.PgConn(), timeline)
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(history.Content)) {
		if fields := strings.Fields(line); len(fields) >= 2 && fields[0] == strconv.Itoa(int(earlier)) {
			return pglogrepl.ParseLSN(fields[1])
		}
	}
	return 0, nil
}

// checkSlot returns the slot's place. PostgreSQL starts from there, without a word, if that is later
// than the checkpoint.
func (s *session) checkSlot(ctx context.Context) (LSN, error) {
	found, err := s.catalog.slot(ctx, s.Slot)
	switch {
	case err != nil:
	case !found.Exists:
		err = connector.LastingBreakf("the slot %s is gone: it was dropped, or this is a promoted standby that never had it", s.Slot)
	case !found.Ours:
		err = connector.Break{Cause: problem.Errorf("the slot %s is now one of another database or plugin", s.Slot).Fix("If the url is a mistake, put it back")}
	case found.Lost:
		err = connector.LastingBreakf("PostgreSQL has invalidated the slot %s, as it does past max_slot_wal_keep_size", s.Slot)
	case found.Confirmed > s.appendedTo():
		err = connector.LastingBreakf("the slot %s is at %v, ahead of the log at %v: it was made again or advanced, or the log was restored", s.Slot, found.Confirmed, s.appendedTo())
	case !found.Published:
		err = connector.LastingBreakf("the publication %s is gone", s.Slot)
	}
	return found.Confirmed, err
}

func (s *session) create(ctx context.Context, system pglogrepl.IdentifySystemResult) error {
	found, err := s.catalog.slot(ctx, s.Slot)
	if err != nil {
		return err
	}
	if found.Exists && (s.feed.Phase() == connector.Fresh || !found.Ours) {
		return connector.Break{Cause: problem.Errorf("the slot %s exists, and this log did not make it", s.Slot).
			Fix("If another daemon uses it, give this source another `slot`")}
	}
	if err := s.checkUnclaimed(ctx); err != nil {
		return err
	}
	return s.feed.StartAfresh(ctx, func() (connector.Offset, error) {
		if err := s.catalog.dropSlot(ctx, s.Slot); err != nil {
			return 0, err
		}
		// The publication comes first: decoding looks it up as it was at each change.
		if err := s.createPublication(ctx); err != nil {
			return 0, err
		}
		options := "NOEXPORT_SNAPSHOT"
		if s.catalog.version >= 17 {
			options = "(SNAPSHOT 'nothing', FAILOVER true)"
		}
		s.feed.SetDelay(openTransactions)
		lsn, err := s.catalog.createSlot(ctx, s.Slot, pglogrepl.CreateReplicationSlotOptions{SnapshotAction: options})
		s.setHistory(checkpointDetail{system.SystemID, system.Timeline, transactionMark{LSN: lsn - 1}})
		return connector.Offset(lsn), err
	})
}

// createSlot waits, with no limit, for the transactions that are open. It must have the connection to itself.
func (c *catalog) createSlot(ctx context.Context, name string, options pglogrepl.CreateReplicationSlotOptions) (LSN, error) {
	options.Mode = pglogrepl.LogicalReplication
	made, err := pglogrepl.CreateReplicationSlot(ctx, c.conn.PgConn(), name, "pgoutput", options)
	if err != nil {
		return 0, err
	}
	return pglogrepl.ParseLSN(made.ConsistentPoint)
}

// dropSlot leaves one of another database alone.
func (c *catalog) dropSlot(ctx context.Context, name string) error {
	return whileInUse(ctx, func() error {
		return c.exec(ctx, `SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1 AND database = current_database()`, name)
	})
}

// whileInUse gives the server a moment to notice that the slot's last user has gone.
func whileInUse(ctx context.Context, try func() error) error {
	const objectInUse = "55006"
	for began := time.Now(); ; {
		if err := try(); pg.Code(err) != objectInUse || time.Since(began) > 5*time.Second {
			return err
		}
		if err := retry.Sleep(ctx, 20*time.Millisecond, nil); err != nil {
			return err
		}
	}
}
