package mysql

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/internal/base/notify"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/driver/mysql/binlog"
)

// A session is one try at following the database.
type session struct {
	*Source
	feed connector.Feed
	// catalog is for the surveys, and readers for whatever reads rows.
	catalog *server
	readers *pool
	texts   *texts
	// at is as of the last group that the stream has passed.
	at atomic.Pointer[checkpoint]
	// resurvey rings when the stream has met something that the catalog must explain.
	resurvey notify.Bell
	history  history

	// These need the turn.
	tables tableCache
	// changed has the offset of the latest statement on each table, for a survey to tell what it has read too early.
	// allChanged is that of one which may concern any.
	changed    map[sqlrow.Name]connector.Offset
	allChanged connector.Offset
}

const (
	watchEvery = 2 * time.Second
	// Every migration is in the binlog, so the catalog is read unasked only to find one that was kept from there.
	surveyEvery = 30 * time.Second
)

func (s *Source) Follow(ctx context.Context, feed connector.Feed) error {
	wanted := feed.SurveyWanted()
	catalog, err := s.connect(ctx, "")
	if err != nil {
		return err
	}
	defer catalog.Close()
	needs, err := s.allNeeds(ctx, catalog)
	if err := cmp.Or(err, s.problemOf(needs)); err != nil {
		return err
	}
	conn, err := s.connect(ctx, catalog.id)
	if err != nil {
		return err
	}
	defer conn.Close()
	readers := &pool{source: s, id: catalog.id}
	defer readers.close()
	try := &session{
		Source: s, feed: feed, catalog: catalog, readers: readers, texts: newTexts(readers),
		resurvey: notify.NewBell(), history: history{changed: notify.NewBell()}, changed: map[sqlrow.Name]connector.Offset{},
	}
	at, reader, err := try.resume(ctx, conn)
	if err != nil {
		return err
	}
	try.at.Store(at)
	return try.run(ctx, reader, wanted)
}

func (s *session) run(ctx context.Context, reader *binlog.Reader, wanted <-chan struct{}) error {
	if err := s.feed.Between(ctx, s.stopUnfiltered); err != nil {
		return err
	}
	s.feed.Connected()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.stream(ctx, reader) })
	group.Go(func() error { return s.keepSurveying(ctx, wanted) })
	group.Go(func() error { return s.feed.RunCopies(ctx, copier{s}) })
	group.Go(func() error { return s.keepViews(ctx) })
	group.Go(func() error { return s.watch(ctx) })
	return group.Wait()
}

// stopUnfiltered invalidates the tables whose placement or filters the config has changed, before any of their rows is read.
func (s *session) stopUnfiltered() error {
	for name, state := range s.feed.TableStates() {
		if !s.isAsConfigured(name, state) {
			s.invalidate(name, "its shard_by or its filters have changed")
		}
	}
	return nil
}

func (s *Source) isAsConfigured(name string, state connector.TableState) bool {
	d := detailOf(state)
	p, isTaken := s.Selects(s.own(d.Table))
	return isTaken && p == state.Placement && s.LogName(s.own(d.Table)).String() == name && d.HashKey == s.HashKeyOf(s.Filter(p.Filter))
}

// invalidate has a table copied again, unless it is waiting for that. It needs the turn.
func (s *session) invalidate(name, cause string) {
	if state, exists := s.feed.Table(name); exists && isFlowing(state) {
		s.feed.Invalidate(name, cause)
		s.tables.clear()
		s.resurvey.Ring()
	}
}

// isFlowing reports whether a table's stored shape is that of its changes.
func isFlowing(state connector.TableState) bool { return state.Stale == "" || !state.NeedsCopy }

// watch tells the lag, and halts the source if the server no longer logs all that it needs. It never waits for the log,
// since its warning matters most while that is full.
func (s *session) watch(ctx context.Context) error {
	c, err := s.connect(ctx, s.catalog.id)
	if err != nil {
		return err
	}
	defer c.Close()
	var earlier binlog.Position // the end at the last look
	for err == nil {
		var needs []connector.Need
		needs, err = c.needs(ctx)
		if err := cmp.Or(err, s.problemOf(needs)); err != nil {
			return err
		}
		earlier, err = s.showPlace(ctx, c, earlier)
		if err == nil {
			err = retry.Sleep(ctx, watchEvery, nil)
		}
	}
	return err
}

func (s *session) showPlace(ctx context.Context, c *server, earlier binlog.Position) (end binlog.Position, err error) {
	files, err := c.files(ctx)
	if err != nil || len(files) == 0 {
		return end, err
	}
	at := s.at.Load()
	place := connector.Place{Position: at.text(), LagBytes: new(uint64)}
	for _, end = range files {
		if end.File == at.File {
			*place.LagBytes += max(end.Pos, at.Pos) - at.Pos
		} else if end.Order() > at.Order() {
			*place.LagBytes += end.Pos
		}
	}
	if at.Order() < earlier.Order() && at.File != end.File { // the file that is being written is never purged
		retention, err := c.retention(ctx)
		if err != nil {
			return end, err
		}
		if age := time.Since(time.Unix(int64(at.Time), 0)); retention != 0 && age > retention/2 {
			place.Warning = problem.Errorf("the log lacks transactions from %s ago, and the server purges its binlog after %s", words.Seconds(age.Seconds()), words.Seconds(retention.Seconds())).
				Fix("Remove what holds the source up, such as a full log, or raise binlog_expire_logs_seconds")
		}
	}
	s.feed.SetPlace(place)
	return end, nil
}
