package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/disk"
	"github.com/logplayer/logplayer/internal/pg"
	"github.com/logplayer/logplayer/internal/rpc"
	"github.com/logplayer/logplayer/internal/secure"
	"github.com/logplayer/logplayer/internal/source"
	"github.com/logplayer/logplayer/internal/target/bolt"
	"github.com/logplayer/logplayer/internal/target/foreign"
	"github.com/logplayer/logplayer/internal/target/postgres"
	"github.com/logplayer/logplayer/internal/txlog"
	"github.com/logplayer/logplayer/internal/words"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// atOnce bounds the connections that are open together.
const atOnce = 256

func (e *exam) checkTargets(ctx context.Context, log *knownLog) []Finding {
	found := make([][]Finding, len(e.Targets))
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, t := range e.Targets {
		s := subject{"target " + t.Name, &found[i]}
		if url, ok := t.URL.Postgres(); ok {
			group.Go(func() error { e.checkDatabase(ctx, s, t, url, log); return nil })
			continue
		}
		if t.URL.IsDelta() {
			group.Go(func() error { e.checkTable(ctx, s, t, log); return nil })
			continue
		}
		if t.URL.Addr() == "" {
			group.Go(func() error { e.checkInside(ctx, s, t, log); return nil })
			continue
		}
		e.checkCredentials(s, t.URL.Addr(), t.Credentials)
		group.Go(func() error { e.checkShard(ctx, s, t, log); return nil })
	}
	_ = group.Wait() // what fails is a finding
	return slices.Concat(found...)
}

func (e *exam) checkInside(ctx context.Context, s subject, t config.Target, log *knownLog) {
	dir := t.URL.Dir()
	if !checkFolder(s, dir) {
		return
	}
	switch pos, err := bolt.StoredPosition(dir, log.name); {
	case errors.Is(err, disk.ErrLocked) && (e.holder.isDaemon || log.locked):
		s.ok("its store is open, as a running daemon's would be. For its position: logplayer status")
	case errors.Is(err, disk.ErrLocked):
		s.fault(dir+" is in use by another process", "Stop that, or if it is a shard, reach it with grpc://HOST:PORT")
	case err != nil:
		s.failed(err, "Give the file to the daemon's user, or restore the store from a backup into a new folder: logplayer restore")
	default:
		e.judgePosition(s, t, pos, log.check(ctx, t, pos), log)
	}
}

func (e *exam) checkDatabase(ctx context.Context, s subject, t config.Target, url pg.URL, log *knownLog) {
	place, err := source.Locate(ctx, url, timeout)
	if err != nil {
		postgresFailed(s, url, err)
		return
	}
	for _, src := range e.examined {
		if src.err == nil && src.Place == place && src.Feeds(t.Selector) {
			s.fault(fmt.Sprintf("%v is the database of source %s, so it would write to the tables that it is fed from", url, src.Name), "Point its `url` at another database")
			return
		}
	}
	look := func() (span.Position, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return postgres.Examine(ctx, url, log.name)
	}
	pos, err := look()
	if err != nil {
		postgresFailed(s, url, err)
		return
	}
	s.ok("%v answers, and its user may write there", url)
	e.checkPosition(ctx, s, t, pos, look, log)
	if !e.holder.isDaemon { // one that runs may be filling it now, and tells of a halt itself
		e.checkEmpty(ctx, s, t, url, log.name)
	}
}

// checkEmpty looks for rows that the first copy would meet.
func (e *exam) checkEmpty(ctx context.Context, s subject, t config.Target, url pg.URL, log string) {
	var tables []string
	for _, c := range e.Sources {
		tables = append(tables, slices.DeleteFunc(c.TableNames(), func(name string) bool { return !t.Selector.TakesTable(name) })...)
	}
	switch filled, err := postgres.WithOthersRows(ctx, url, log, tables); {
	case err != nil:
		postgresFailed(s, url, err)
	case len(filled) > 0:
		s.fault("it would halt: the first copy would remove the rows that are in "+words.List(filled), foreign.Rows{}.Remedy(words.Arg(t.Name)))
	}
}

func (e *exam) checkShard(ctx context.Context, s subject, t config.Target, log *knownLog) {
	conn := dial(s, t.URL.Addr(), t.Credentials)
	if conn == nil {
		return
	}
	defer conn.Close()
	shard := pb.NewShardClient(conn)
	pos, err := position(ctx, shard, log.name)
	if err == nil {
		err = mayDeliver(ctx, shard)
	}
	if err != nil {
		unreachable(s, "shard", t.URL.Addr(), err)
		return
	}
	s.ok("the shard at %s answers", t.URL.Addr())
	e.checkPosition(ctx, s, t, pos, func() (span.Position, error) { return position(ctx, shard, log.name) }, log)
}

func (e *exam) checkPosition(ctx context.Context, s subject, t config.Target, pos span.Position, lookAgain func() (span.Position, error), log *knownLog) {
	misfit := log.check(ctx, t, pos)
	if errors.Is(misfit, txlog.ErrTrimmed) {
		// A running daemon may have fed it, and trimmed the log, between the two looks.
		if now, err := lookAgain(); err == nil && now != pos {
			pos, misfit = now, log.check(ctx, t, now)
		}
	}
	e.judgePosition(s, t, pos, misfit, log)
}

// dial returns nil if there is no point in trying.
func dial(s subject, addr string, c secure.Credentials) *grpc.ClientConn {
	options, err := c.DialOptions(quiet)
	var conn *grpc.ClientConn
	if err == nil {
		conn, err = rpc.Dial(addr, options...)
	}
	if err != nil {
		s.fault(addr+" was not tried, since its tls or token cannot be used", "Fix those first")
	}
	return conn
}

func position(ctx context.Context, shard pb.ShardClient, log string) (span.Position, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	response, err := shard.GetPosition(ctx, &pb.GetPositionRequest{LogName: log})
	return rpc.ToPosition(response.GetPosition()), err
}

// mayDeliver opens a stream and sends nothing on it, to find a token that may only read.
func mayDeliver(ctx context.Context, shard pb.ShardClient) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	call, err := shard.Deliver(ctx)
	if err != nil {
		return err
	}
	_ = call.CloseSend() // Recv tells of any failure
	if _, err := call.Recv(); denied(err) {
		return err
	}
	return nil
}

func unreachable(s subject, role, addr string, err error) {
	switch {
	case status.Code(err) == codes.DeadlineExceeded:
		s.fault(fmt.Sprintf("the %s at %s does not answer within %v", role, addr, timeout), "Check the address, the network between, and whether the "+role+" hangs")
	case denied(err):
		s.fault(fmt.Sprintf("the %s at %s refuses the call: %v", role, addr, rpc.Plain(err)), "Set `token` to one that the "+role+" takes from a player")
	default:
		s.failed(rpc.Unreachable(role, addr, err), "Start the "+role+", or correct `url` and `tls` to match it")
	}
}

var errUnchecked = errors.New("the log cannot be read")

// check tells why a target would halt at a position, or gives errUnchecked.
func (l *knownLog) check(ctx context.Context, t config.Target, pos span.Position) error {
	switch {
	case l.absent && pos.IsEmpty():
		return nil
	case l.absent:
		return fmt.Errorf("it is at index %d of a log named %q, but the daemon would make a new one. Set `data` to where that log is, or restore it. If a new log is meant, give it another `log.name`", pos.Index(), l.name)
	case l.Log != nil:
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		if d, err := l.Describe(ctx, pos.Index()); err == nil {
			return d.Check(pos, t.Selector.Fingerprint())
		}
	}
	// A log that ends just where the store is leaves only the selector to be wrong.
	if err := (txlog.Description{End: pos, At: pos}).Check(pos, t.Selector.Fingerprint()); err != nil {
		return err
	}
	return errUnchecked
}

func (e *exam) judgePosition(s subject, t config.Target, pos span.Position, misfit error, log *knownLog) {
	name := words.Arg(t.Name)
	switch {
	case misfit == nil && pos.IsEmpty():
		s.ok("it has nothing of log %q yet, and will get all of it", log.name)
	case misfit == nil:
		s.ok("it is at index %d, which is on the log", pos.Index())
	case errors.Is(misfit, errUnchecked):
		s.warn(fmt.Sprintf("it is at index %d of log %q, which was not compared with the log", pos.Index(), log.name), "Fix the fault that keeps the log from being read")
	case pos.LogID() == txlog.SeedingID && !log.absent:
		s.warn("a reseed from its source is under way, or was given up", "The daemon goes on with it. If `logplayer status` shows none: logplayer target reseed "+name)
	case pos.LogID() == txlog.RestoredID:
		s.fault("it would halt: "+misfit.Error(), "Once the daemon runs, `logplayer status` shows where to seek it to")
	case errors.Is(misfit, txlog.ErrTrimmed) && slices.ContainsFunc(e.Sources, func(c source.Config) bool { return c.Feeds(t.Selector) }):
		s.fault("it would halt: "+misfit.Error(), "Once the daemon runs, rebuild it from its source: logplayer target reseed "+name)
	case errors.Is(misfit, txlog.ErrTrimmed):
		s.fault("it would halt: "+misfit.Error(), "Restore its store from a later backup, or go on without what it missed: logplayer target seek "+name+" latest")
	default:
		s.failed(fmt.Errorf("it would halt: %w. Otherwise, once the daemon runs, rebuild it: logplayer target reseed %s", misfit, name), "")
	}
}
