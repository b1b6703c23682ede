package source

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/internal/retry"
)

const (
	// pollEvery is how soon the source notices that its server is shutting down.
	pollEvery   = time.Second
	surveyEvery = 2 * time.Second
	// A snapshot waits for open transactions, and the stream must stand still meanwhile. If tables
	// are following it, the wait is first this long, and doubles until it is enough.
	firstPatience = 2 * time.Second
)

// A session is the source for as long as nothing fails.
type session struct {
	*Source
	catalog *catalog
	journal *journal
	stuck   map[uint32]bool // tables that could not be unpublished
}

func (src *Source) session(ctx context.Context) (err error) {
	if err := src.standingHalt(src.book.read()); err != nil {
		return err
	}
	s := &session{Source: src, stuck: map[uint32]bool{}}
	if s.catalog, err = connect(ctx, s.URL); err != nil {
		return err
	}
	defer s.catalog.close()
	if s.journal, err = openJournal(src); err != nil {
		return err
	}
	defer s.journal.close()
	if err := s.attach(ctx); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	// A survey is not called off with its stream, and must not hold up the session's end.
	socket := s.catalog.conn.PgConn().Conn()
	defer context.AfterFunc(ctx, func() { _ = socket.SetReadDeadline(time.Now()) })()
	group.Go(func() error { return s.journal.keepSyncing(ctx) })
	group.Go(func() error { return s.poll(ctx) })
	group.Go(func() error { return s.work(ctx) })
	return group.Wait()
}

// poll ends the session when the server goes. A shutdown ends idle connections first and then waits
// for the stream to be read to its end, which at a full log would be never.
func (s *session) poll(ctx context.Context) error {
	for {
		lsn, err := s.catalog.lsn(ctx, "pg_current_wal_flush_lsn()")
		if err != nil {
			return err
		}
		s.post(func(b *board) { b.serverAt = lsn })
		if err := retry.Sleep(ctx, pollEvery, nil); err != nil {
			return err
		}
	}
}

// work copies the tables that need it, and otherwise follows the stream.
func (s *session) work(ctx context.Context) error {
	for patience := firstPatience; ; {
		toCopy, err := s.survey(ctx)
		if err != nil {
			return err
		}
		if len(toCopy) == 0 {
			s.post(func(b *board) { b.delayed = false })
			patience = firstPatience
			err = s.followUntil(ctx, func(toCopy []Table) bool { return len(toCopy) > 0 })
		} else if err = s.copyTables(ctx, toCopy, patience); errors.Is(err, errImpatient) {
			patience *= 2
			err = s.outlastTransactions(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// outlastTransactions follows the stream until the transactions that are open now have ended.
func (s *session) outlastTransactions(ctx context.Context) error {
	var next string
	if err := s.catalog.ask(ctx, &next, "SELECT to_json(pg_snapshot_xmax(pg_current_snapshot())::text)"); err != nil {
		return err
	}
	return s.followUntil(ctx, func([]Table) (over bool) {
		// After an error, the poll ends the session.
		_ = s.catalog.ask(ctx, &over, "SELECT to_json(pg_snapshot_xmin(pg_current_snapshot()) >= $1::xid8)", next)
		return over
	})
}

// followUntil follows the stream and surveys the catalog, until a survey is reason to stop.
func (s *session) followUntil(ctx context.Context, enough func(toCopy []Table) bool) error {
	st, err := s.openStream(ctx)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	group.Go(func() error { defer cancel(); return st.run(ctx) })
	group.Go(func() error {
		for wait := surveyEvery; retry.Sleep(ctx, wait, s.retry) == nil; {
			began := time.Now()
			// Not called off with the stream, which would cost the catalog its connection.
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
