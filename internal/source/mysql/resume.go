package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/logplayer/logplayer/internal/connector"
	driver "github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/internal/driver/mysql/binlog"
)

// resume returns where the log stands, and a reader that goes on from there over a connection.
func (s *session) resume(ctx context.Context, stream *server) (at *checkpoint, reader *binlog.Reader, err error) {
	at = new(checkpoint)
	if _, err := s.feed.ReadDetail(at); err != nil {
		return nil, nil, err
	}
	if s.feed.Phase() != connector.Following {
		err := s.feed.StartAfresh(ctx, func() (_ connector.Offset, err error) {
			known := at.secrets
			at, err = s.catalog.present(ctx)
			at.secrets = known
			s.feed.SetDetail(at)
			return at.next(), err
		})
		if err != nil {
			return nil, nil, err
		}
	}
	if at.File == "" {
		return nil, nil, connector.Break{Cause: errors.New("its checkpoint is that of another kind of source")}
	}
	s.feed.SetDetail(at)
	files, err := s.catalog.files(ctx)
	if err != nil {
		return nil, nil, err
	}
	i := slices.IndexFunc(files, func(end binlog.Position) bool { return end.File == at.File })
	switch isPurged := i < 0 && len(files) > 0 && at.Order() < files[0].Order(); {
	case at.Server != s.catalog.id, isPurged && at.HasGTIDs:
		return s.resumeByGTIDs(ctx, stream, *at)
	case isPurged:
		return nil, nil, connector.LastingBreakf("the server has purged %s, and the log lacks its binlog from %v on", at.File, at.Position)
	case i < 0 || files[i].Pos < at.Pos:
		return nil, nil, errRestored(at)
	}
	reader, err = binlog.FromPosition(ctx, stream.Conn, at.Position, at.Mark)
	return at, reader, explain(at, err)
}

func errRestored(at *checkpoint) error {
	return connector.LastingBreakf("the server no longer has what the log has read of its binlog up to %v: it was restored or reset, or has lost that in a crash", at.Position)
}

// explain makes a break of an error of the binlog's reader that another try would meet again.
func explain(at *checkpoint, err error) error {
	if errors.Is(err, binlog.ErrOtherHistory) {
		return errRestored(at)
	} else if driver.Code(err) == wire.ER_MASTER_FATAL_ERROR_READING_BINLOG {
		return connector.Break{Cause: fmt.Errorf("the server cannot send its binlog after %s: %w", at.text(), err)}
	}
	return err
}

// present returns a checkpoint at the binlog's end.
//
// The GTIDs are read after the position, with those of transactions that are committing, so none before the position is
// missing. Any that come after it lie before every copy, and may be passed over after a failover.
func (c *server) present(ctx context.Context) (at *checkpoint, err error) {
	at = &checkpoint{origin: origin{Server: c.id}}
	at.Position, err = c.end(ctx)
	if err != nil {
		return at, err
	}
	query := "SELECT @@global.gtid_owned; SELECT @@global.gtid_executed; SELECT @@gtid_mode = 'ON', UNIX_TIMESTAMP()"
	if c.IsMariaDB {
		query = "SELECT ''; SELECT @@gtid_binlog_pos; SELECT TRUE, UNIX_TIMESTAMP()"
	}
	rows, err := c.Query(ctx, query)
	if err != nil {
		return at, err
	}
	now, _ := strconv.ParseUint(rows[2][1], 10, 32) // the server has spelled it
	at.Time, at.HasGTIDs = uint32(now), rows[2][0] == "1"
	if at.HasGTIDs {
		at.GTIDs, err = binlog.ParseGTIDs(strings.Trim(strings.Join(append(ownedGTIDs(rows[0][0]), rows[1][0]), ","), ","))
	}
	return at, err
}

// resumeByGTIDs goes on with another server, or with a later file of the same one.
func (s *session) resumeByGTIDs(ctx context.Context, stream *server, at checkpoint) (*checkpoint, *binlog.Reader, error) {
	if err := s.catalog.checkGTIDs(ctx, &at); err != nil {
		return nil, nil, err
	}
	if s.feed.Checkpoint().Commit != 0 {
		return nil, nil, connector.LastingBreakf("the log has part of a large transaction from a binlog that is gone")
	}
	end, err := s.catalog.end(ctx)
	if err != nil {
		return nil, nil, err
	}
	reader, err := binlog.FromGTIDs(ctx, stream.Conn, at.GTIDs)
	if driver.Code(err) == wire.ER_MASTER_FATAL_ERROR_READING_BINLOG {
		return nil, nil, connector.LastingBreakf("the server has purged transactions that the log lacks, or has not had those up to %v: %w", at.GTIDs, err)
	} else if err != nil {
		return nil, nil, err
	}
	if at.Server != s.catalog.id {
		s.feed.Logger().Info("going on with another server", "server", s.catalog.id, "gtids", at.GTIDs.String())
		at.origin = origin{s.catalog.id, uint64(s.feed.Checkpoint().Offset) + 1 - reader.At().Order()}
	}
	at.Position, at.Mark, at.Prepared, at.Overlap = reader.At(), binlog.Mark{}, nil, at.offset(end)
	s.feed.SetDetail(&at)
	return &at, reader, s.feed.Advance(ctx, at.next())
}

// checkGTIDs returns why the server's history does not go on from a checkpoint's.
func (c *server) checkGTIDs(ctx context.Context, at *checkpoint) error {
	query := "SELECT @@global.gtid_executed, @@global.gtid_purged, @@gtid_mode = 'ON'"
	if c.IsMariaDB {
		query = "SELECT @@gtid_binlog_state, '', TRUE"
	}
	row, err := c.Row(ctx, query)
	if err != nil {
		return err
	}
	executed, malformed := binlog.ParseGTIDs(row[0])
	purged, err := binlog.ParseGTIDs(row[1])
	switch {
	case malformed != nil || err != nil:
		return cmp.Or(malformed, err)
	case at.Server != c.id && (!at.HasGTIDs || at.GTIDs.String() == "" || row[2] != "1"):
		return connector.LastingBreakf("this is not the server whose binlog the log has, and without GTIDs the source cannot tell where to go on")
	case !executed.Covers(at.GTIDs):
		return connector.LastingBreakf("the server lacks transactions that the log has: it is a replica that was promoted from behind, or was restored. It has %.500v, and the log %.500v", executed, at.GTIDs)
	case !at.GTIDs.Covers(purged):
		return connector.LastingBreakf("the server has purged transactions that the log lacks. It has purged %.500v, and the log has %.500v", purged, at.GTIDs)
	}
	return nil
}
