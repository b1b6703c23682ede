package target

import (
	"context"
	"time"

	"github.com/logplayer/logplayer/internal/apply"
	"github.com/logplayer/logplayer/internal/shardserver"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// Local returns a store that runs inside this process.
func Local(store shard.Store, closeStore func() error) Store {
	return &local{localConn{store, apply.New(store)}, closeStore}
}

// Paced returns a local store whose commits are dear. They begin at least an interval apart, and the
// player sends it few progress markers.
func Paced(store shard.Store, closeStore func() error, interval time.Duration) Store {
	return &paced{local{localConn{store, apply.NewPaced(store, interval)}, closeStore}}
}

type paced struct{ local }

// IsPaced reports whether Paced made the store.
func IsPaced(s Store) bool {
	_, ok := s.(*paced)
	return ok
}

type local struct {
	conn       localConn
	closeStore func() error
}

func (l *local) Connect() (Conn, error) { return l.conn, nil }
func (l *local) Close() error           { return l.closeStore() }

type localConn struct {
	shard.Store
	applier *apply.Applier
}

func (c localConn) Deliver(_ context.Context, log string) (Stream, error) {
	return c.applier.Open(log), nil
}

func (c localConn) Snapshot(ctx context.Context, send func(*pb.SnapshotResponse) error) error {
	return shardserver.Snapshot(ctx, c.Store, send)
}

func (c localConn) Move(ctx context.Context, log string, move span.Span) error {
	return c.applier.Move(ctx, log, move)
}

func (c localConn) Empty(ctx context.Context, log string, move span.Span) error {
	return c.applier.Empty(ctx, log, move)
}

// A reseedChecker is a store that can tell beforehand when a reseed would lose rows for good.
type reseedChecker interface {
	CheckReseed(ctx context.Context, log string, schemas ...span.Schema) error
}

// CheckReseed tells why a store must not be emptied for a log and then filled with rows of the schemas,
// if it is one that can tell.
func CheckReseed(ctx context.Context, conn Conn, log string, schemas ...span.Schema) error {
	local, _ := conn.(localConn)
	if checker, ok := local.Store.(reseedChecker); ok {
		return checker.CheckReseed(ctx, log, schemas...)
	}
	return nil
}

// A Replacer is a store that takes a whole reseed in one transaction.
type Replacer interface {
	Replace(ctx context.Context, log string, move span.Span, empty bool, fill func(apply func(span.Span) error) error) error
}

// ReplacerOf returns a connection's store, if it is one.
func ReplacerOf(conn Conn) (Replacer, bool) {
	local, _ := conn.(localConn)
	replacer, ok := local.Store.(Replacer)
	return replacer, ok
}

func (c localConn) CanEmpty(ctx context.Context, log string) (bool, error) {
	if err := CheckReseed(ctx, c, log); err != nil {
		return false, err
	}
	_, ok := c.Store.(shard.Emptier)
	return ok, nil
}

func (localConn) Close() error { return nil }
