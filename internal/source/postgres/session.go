package postgres

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

const (
	// pollEvery is how soon the source notices that its server is shutting down.
	pollEvery   = time.Second
	surveyEvery = 2 * time.Second
	// A snapshot waits for open transactions, and the stream must stand still meanwhile. If tables
	// are following it, the wait is first this long, and doubles until it is enough.
	firstSnapshotTimeout = 2 * time.Second
)

// A session is one call of Follow.
type session struct {
	*Source
	feed            connector.Feed
	catalog         *catalog
	history         checkpointDetail // as last given to the feed
	unpublishFailed map[uint32]bool  // tables that could not be unpublished
}

func (s *Source) Follow(ctx context.Context, feed connector.Feed) error {
	catalog, err := connect(ctx, s.URL)
	if err != nil {
		return pg.Plain(err)
	}
	defer catalog.close()
	return pg.Plain((&session{Source: s, feed: feed, catalog: catalog, unpublishFailed: map[uint32]bool{}}).run(ctx))
}

func (s *session) run(ctx context.Context) error {
	if err := s.attach(ctx); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	// A survey is not cancelled with its stream, and must not hold up the session's end.
	socket := s.catalog.conn.PgConn().Conn()
	defer context.AfterFunc(ctx, func() { _ = socket.SetReadDeadline(time.Now()) })()
	group.Go(func() error { return s.poll(ctx) })
	group.Go(func() error { return s.work(ctx) })
	return group.Wait()
}

// appendedTo returns the LSN before which the log has every transaction, durably or not.
func (s *session) appendedTo() LSN { return LSN(s.feed.Checkpoint().Offset) }

func (s *session) advance(ctx context.Context, to LSN) error {
	return s.feed.Advance(ctx, connector.Offset(to))
}

func (s *session) durable() (durable, wanted LSN) {
	stored, awaited := s.feed.Durable()
	return LSN(stored), LSN(awaited)
}

func (s *session) setHistory(history checkpointDetail) {
	s.history = history
	s.feed.SetDetail(history)
}

const openTransactions = "its snapshot waits for the transactions that are open in PostgreSQL. " +
	"To see them: SELECT * FROM pg_stat_activity WHERE backend_xid IS NOT NULL"

// poll ends the session when the server goes. A shutdown ends idle connections first and then waits
// for the stream to be read to its end, which at a full log would be never.
func (s *session) poll(ctx context.Context) error {
	for {
		lsn, err := s.catalog.lsn(ctx, "pg_current_wal_flush_lsn()")
		if err != nil {
			return err
		}
		s.feed.SetHead(connector.Offset(lsn))
		if err := retry.Sleep(ctx, pollEvery, nil); err != nil {
			return err
		}
	}
}

// work copies the tables that need it, and otherwise follows the stream.
func (s *session) work(ctx context.Context) error {
	for timeout := firstSnapshotTimeout; ; {
		toCopy, err := s.survey(ctx)
		if err != nil {
			return err
		}
		if len(toCopy) == 0 {
			s.feed.SetDelay("")
			timeout = firstSnapshotTimeout
			err = s.followUntil(ctx, func(toCopy []table) bool { return len(toCopy) > 0 })
		} else {
			err = s.copyTables(ctx, toCopy, timeout)
		}
		if errors.Is(err, errSnapshotTimeout) {
			timeout *= 2
			err = s.followPastTransactions(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// followPastTransactions follows the stream until the transactions that are open now have ended.
func (s *session) followPastTransactions(ctx context.Context) error {
	var next string
	if err := s.catalog.queryJSON(ctx, &next, "SELECT to_json(pg_snapshot_xmax(pg_current_snapshot())::text)"); err != nil {
		return err
	}
	return s.followUntil(ctx, func([]table) (over bool) {
		// After an error, the poll ends the session.
		_ = s.catalog.queryJSON(ctx, &over, "SELECT to_json(pg_snapshot_xmin(pg_current_snapshot()) >= $1::xid8)", next)
		return over
	})
}

// followUntil follows the stream and surveys the catalog, until a survey is reason to stop.
func (s *session) followUntil(ctx context.Context, enough func(toCopy []table) bool) error {
	st, err := s.openStream(ctx)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	group.Go(func() error { defer cancel(); return st.run(ctx) })
	group.Go(func() error {
		for wait := surveyEvery; retry.Sleep(ctx, wait, s.feed.SurveyWanted()) == nil; {
			began := time.Now()
			// It is not cancelled with the stream, since that would close the catalog's connection.
			toCopy, err := s.survey(context.WithoutCancel(ctx))
			if err != nil {
				return err
			} else if enough(toCopy) {
				st.stopAt(0)
				return nil
			}
			wait = max(surveyEvery, 20*time.Since(began))
		}
		return nil
	})
	return group.Wait()
}
