// Package local makes a target of a shard.Store that runs inside the daemon. The player then delivers to it by the
// same steps as to a shard, with no network between.
package local

import (
	"context"
	"io"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/apply"
	"github.com/logplayer/logplayer/internal/deliver/shardserver"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// Store returns a store that runs inside this process. Closing it closes the given one, if that is an io.Closer.
// The given one may have any of the optional interfaces of packages shard and connector.
func Store(store shard.Store) connector.Store {
	applier := apply.New(store)
	if pacer, ok := store.(connector.Pacer); ok {
		applier = apply.NewPaced(store, pacer.CommitInterval())
	}
	return &local{conn{store, applier}}
}

type local struct{ conn conn }

func (l *local) Connect() (connector.Conn, error) { return l.conn, nil }
func (l *local) Unwrap() any                      { return l.conn.Store }

func (l *local) Close() error {
	if closer, ok := l.conn.Store.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

type conn struct {
	shard.Store
	applier *apply.Applier
}

func (c conn) Unwrap() any { return c.Store }
func (conn) Close() error  { return nil }

func (c conn) Deliver(_ context.Context, log string) (connector.Stream, error) {
	return c.applier.Open(log), nil
}

func (c conn) Snapshot(ctx context.Context, send func(*pb.SnapshotResponse) error) error {
	return shardserver.Snapshot(ctx, c.Store, send)
}

func (c conn) BackUp(_ context.Context, send func([]byte) error) error {
	return shardserver.BackUp(c.Store, send)
}

func (c conn) Move(ctx context.Context, log string, move span.Span) error {
	return c.applier.Move(ctx, log, move)
}

func (c conn) Empty(ctx context.Context, log string, move span.Span) error {
	return c.applier.Empty(ctx, log, move)
}

func (c conn) CanEmpty(ctx context.Context, log string) (bool, error) {
	if checker, ok := c.Store.(connector.ReseedChecker); ok {
		if err := checker.CheckReseed(ctx, log); err != nil {
			return false, err
		}
	}
	_, ok := c.Store.(shard.Emptier)
	return ok, nil
}
