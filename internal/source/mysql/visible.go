package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/base/sqlrow"
	driver "github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/internal/driver/mysql/binlog"
)

// A transaction is in the binlog before it is visible. MariaDB tells the position of a snapshot. MySQL does so only under
// a global lock, so the source watches the transactions that are committing instead.

// An extent says what a snapshot sees: all before seen, and nothing from end on.
type extent struct{ seen, end binlog.Position }

var (
	ownedUUID = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	ownedGTID = regexp.MustCompile(`:(\d+)#\d+`)
)

// ownedGTIDs reads gtid_owned. That is UUID:NUMBER#THREAD:NUMBER#THREAD, perhaps with a tag after the UUID, and with nothing
// between a thread and the next UUID.
func ownedGTIDs(text string) (gtids []string) {
	for group := range strings.FieldsSeq(ownedUUID.ReplaceAllString(text, " $0")) {
		source := ownedGTID.ReplaceAllString(group, "")
		for _, match := range ownedGTID.FindAllStringSubmatch(group, -1) {
			gtids = append(gtids, source+":"+match[1])
		}
	}
	return gtids
}

// committing returns the GTIDs of the transactions that may be in the binlog and not yet visible, and whether there are more without one.
func (c *server) committing(ctx context.Context) (gtids []string, hasOthers bool, err error) {
	rows, err := c.Query(ctx, "SELECT @@global.gtid_owned; SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'")
	if err != nil {
		return nil, false, err
	}
	return ownedGTIDs(rows[0][0]), len(rows) < 2 || rows[1][1] != "0", nil
}

const settleTries = 50

// settled returns a recent position of MySQL's before which all is visible, or the zero Position if the server is too busy to tell.
func (c *server) settled(ctx context.Context) (binlog.Position, error) {
	end, err := c.end(ctx)
	if err != nil {
		return end, err
	}
	awaited, awaitsOthers, err := c.committing(ctx)
	for try := 0; err == nil && (len(awaited) > 0 || awaitsOthers); try++ {
		if try == settleTries {
			return binlog.Position{}, nil
		}
		var gtids []string
		var hasOthers bool
		gtids, hasOthers, err = c.committing(ctx)
		awaited, awaitsOthers = slices.DeleteFunc(awaited, func(gtid string) bool { return !slices.Contains(gtids, gtid) }), awaitsOthers && hasOthers
		err = cmp.Or(err, retry.Sleep(ctx, time.Duration(try)*50*time.Microsecond, nil))
	}
	return end, err
}

// settledOrEnd is for a survey. One that misses a migration which is still committing causes a copy, and no wrong row.
func (c *server) settledOrEnd(ctx context.Context) (binlog.Position, error) {
	if !c.IsMariaDB {
		if settled, err := c.settled(ctx); settled.File != "" || err != nil {
			return settled, err
		}
	}
	return c.end(ctx)
}

const beginSnapshot = "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"

// begin starts a transaction that reads from one snapshot. Its seen may be zero.
func (c *server) begin(ctx context.Context) (e extent, err error) {
	if c.IsMariaDB {
		rows, err := c.Query(ctx, beginSnapshot+"; SHOW STATUS LIKE 'Binlog_snapshot_file'; SHOW STATUS LIKE 'Binlog_snapshot_position'")
		if err != nil || len(rows) != 2 {
			return e, cmp.Or(err, errors.New("the server does not tell the position of a snapshot"))
		}
		at := positionOf(rows[0][1], rows[1][1])
		return extent{at, at}, nil
	}
	e.seen, err = c.settled(ctx)
	if err == nil {
		err = c.Exec(ctx, beginSnapshot)
	}
	if err == nil {
		e.end, err = c.end(ctx)
	}
	return e, err
}

// beginExact is begin for a snapshot that sees just the changes to some tables before one position. If MySQL is never
// quiet for long enough, it keeps those tables' writers waiting for as long as their open transactions last, up to a second.
func (p *pool) beginExact(ctx context.Context, c *server, tables []sqlrow.Name) (at binlog.Position, err error) {
	for range settleTries / 2 {
		if e, err := c.begin(ctx); err != nil || e.seen == e.end || tables == nil {
			return e.end, err
		} else if e.seen.File == "" {
			break
		}
	}
	var locks []string
	for _, own := range tables {
		locks = append(locks, quoted(own)+" READ")
	}
	locker, err := p.source.connect(ctx, p.id)
	if err != nil {
		return at, err
	}
	defer locker.Close()
	err = locker.Exec(ctx, "SET lock_wait_timeout = 1; LOCK TABLES "+strings.Join(locks, ", "))
	if isDenied(err) {
		need := locker.grant(ctx, "", "LOCK TABLES ON "+driver.Quote(p.source.Database)+".*")
		return at, problem.Errorf("the server is too busy for a snapshot without a brief lock, which its user may not take").Fix("Run: %s;", need.Statements[0])
	} else if err != nil {
		return at, fmt.Errorf("open transactions keep it from a snapshot: %w", err)
	}
	if err := c.Exec(ctx, beginSnapshot); err != nil {
		return at, err
	}
	return c.end(ctx)
}
