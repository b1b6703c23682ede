package postgres

import (
	"context"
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
)

// A session is one call of Follow.
type session struct {
	*Source
	feed    connector.Feed
	catalog *catalog
	cache   *tableCache
	readers readerPool
	history checkpointDetail // as last given to the feed

	// These need the feed's turn.
	names      map[uint32]string          // of the tables that have states, by oid
	relations  map[uint32]*relation       // as the server last described them
	partitions map[uint32]map[uint32]bool // of each table, those that the stream has resolved
	touched    map[uint32]bool            // tables that the stream has migrated, or found altered, since the latest survey began

	unpublishFailed map[uint32]bool // belongs to the surveys
}

func (s *Source) Follow(ctx context.Context, feed connector.Feed) error {
	catalog, err := connect(ctx, s.URL)
	if err != nil {
		return pg.Plain(err)
	}
	defer catalog.close()
	session := &session{
		Source: s, feed: feed, catalog: catalog, cache: newTableCache(s), readers: readerPool{url: s.URL},
		names: map[uint32]string{}, relations: map[uint32]*relation{}, partitions: map[uint32]map[uint32]bool{},
		touched: map[uint32]bool{}, unpublishFailed: map[uint32]bool{},
	}
	defer session.readers.closeIdle(0)
	return pg.Plain(session.run(ctx))
}

func (s *session) run(ctx context.Context) error {
	wanted := s.feed.SurveyWanted()
	if err := s.attach(ctx); err != nil {
		return err
	}
	s.feed.SetDelay("")
	if err := s.stopUnfiltered(ctx); err != nil {
		return err
	}
	for name, stored := range s.feed.TableStates() {
		// An earlier release may have left a renamed table under both names, and diverged under the old one.
		if oid := s.stateOf(name, stored, nil).Shape.OID; s.names[oid] == "" || stored.Diverged == "" && stored.Stale == "" {
			s.names[oid] = name
		}
	}
	st, err := s.openStream(ctx)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return st.run(ctx) })
	group.Go(func() error { return s.poll(ctx) })
	group.Go(func() error { return s.keepSurveying(ctx, wanted) })
	group.Go(func() error { return s.feed.RunCopies(ctx, copier{s}) })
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

const openTransactions = "its slot waits for the transactions that are open in PostgreSQL. " +
	"To see them: SELECT * FROM pg_stat_activity WHERE backend_xid IS NOT NULL"

// poll ends the session when the server goes. A shutdown ends idle connections first and then waits
// for the stream to be read to its end, which at a full log would be never.
func (s *session) poll(ctx context.Context) error {
	for {
		lsn, err := s.catalog.lsn(ctx, "pg_current_wal_flush_lsn()")
		if err != nil {
			return err
		}
		s.readers.closeIdle(pollEvery)
		s.feed.SetHead(connector.Offset(lsn))
		if err := retry.Sleep(ctx, pollEvery, nil); err != nil {
			return err
		}
	}
}
