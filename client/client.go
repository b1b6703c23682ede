// Package client appends to a LogPlayer daemon and reads from it.
//
// A call that cannot reach the daemon fails at once if the client has never reached it. After
// that, calls reconnect by themselves and go on where they were.
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/net/secure"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// Options configure a Client.
type Options struct {
	// ReconnectFor is how long the daemon may stay away before a call fails. The default is a minute.
	ReconnectFor time.Duration
	// TLS, if set, encrypts the connection. A client certificate goes here too.
	TLS *tls.Config
	// Token is shown to a daemon that has tokens. Producers need the right append, reads and holds
	// the right read, and Wait any right.
	Token string
}

// A Client is a connection to one daemon, or to several. Its methods may be called from any goroutine.
type Client struct {
	addr    string
	opts    Options
	pool    *pool
	bound   sync.Map // the encoded schema for each id that BindMessage has returned
	reached atomic.Bool
}

// New returns a client of the daemon at HOST:PORT. It connects on first use.
//
// The address may also be a list with commas between, or dns:///NAME:PORT for all that a name stands
// for. If those are a pool, a producer with no name goes to a lightly loaded node, and moves when that
// is drained; all else goes to the first node. If they share a Kafka log, all goes to its writer.
func New(addr string, opts Options) (*Client, error) {
	p := &pool{nodes: map[string]*node{}, listed: map[string]time.Time{}}
	var err error
	p.options, err = secure.Fixed(opts.TLS, opts.Token)
	if err != nil {
		return nil, err
	}
	p.addrs, p.byName, err = rpc.SplitPool(addr)
	if err != nil {
		return nil, err
	}
	opts.ReconnectFor = cmp.Or(opts.ReconnectFor, time.Minute)
	return &Client{addr: addr, opts: opts, pool: p}, nil
}

// Close ends the connections, and with them every producer and read.
func (c *Client) Close() error { return c.pool.close() }

// Wait returns once the named targets, or all if none is named, have committed the entry at the
// index. It fails if one of them is halted before it.
func (c *Client) Wait(ctx context.Context, index uint64, targets ...string) error {
	return c.wait(ctx, firstNode, index, targets)
}

func (c *Client) wait(ctx context.Context, on need, index uint64, targets []string) error {
	again := false
	return c.persistOn(ctx, func() need { return on }, func(at report, connected func()) error {
		// A wait may be long and silent, so ask for something quick to learn that the daemon is there.
		if again || !c.reached.Load() {
			if _, err := grpc_health_v1.NewHealthClient(at.conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{}); err != nil {
				return err
			}
			connected()
		}
		again = true
		_, err := pb.NewAdminClient(at.conn).Wait(ctx, &pb.WaitRequest{Index: &index, Targets: targets})
		return err
	})
}

// Progress is a producer's latest durable transaction. It is zero if there is none.
type Progress struct {
	// Number counts the producer's transactions, from 1.
	Number uint64
	// Index is that transaction's entry.
	Index uint64
	// Checkpoint is the latest that the producer attached.
	Checkpoint []byte
}

// Progress tells how far a producer has come, without disturbing it.
func (c *Client) Progress(ctx context.Context, producer string) (progress Progress, err error) {
	err = c.persist(ctx, func(at report, _ func()) error {
		p, err := pb.NewLogClient(at.conn).GetProducer(ctx, &pb.GetProducerRequest{Producer: producer})
		progress = Progress{p.GetNumber(), p.GetIndex(), p.GetCheckpoint()}
		return err
	})
	return progress, err
}

func (c *Client) persist(ctx context.Context, call func(at report, connected func()) error) error {
	return c.persistOn(ctx, func() need { return firstNode }, call)
}

// persistOn repeats a call while the daemon is away. A call that has got through says so, which
// makes its next failure a new outage. A daemon at its limits turns a new call away at once, and
// one that reconnects keeps trying.
func (c *Client) persistOn(ctx context.Context, needs func() need, call func(at report, connected func()) error) error {
	var backoff retry.Backoff
	var away, hadRoom time.Time
	connected := func() {
		c.reached.Store(true)
		backoff, away = retry.Backoff{}, time.Time{}
	}
	for {
		at, answered, err := c.pool.find(ctx, needs())
		if answered {
			c.reached.Store(true)
		}
		if err == nil {
			err = call(at, connected)
		}
		err = rpc.Plain(err)
		switch {
		case err == nil:
			connected()
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case status.Code(err) == codes.DeadlineExceeded:
			return context.DeadlineExceeded // the daemon saw ctx's deadline pass first
		case status.Code(err) != codes.Unavailable || !c.reached.Load():
			return rpc.Unreachable("daemon", c.addr, err)
		case rpc.IsAtLimit(err) && time.Since(hadRoom) > c.opts.ReconnectFor:
			return rpc.Unreachable("daemon", c.addr, err)
		case away.IsZero():
			away = time.Now()
		case time.Since(away) > c.opts.ReconnectFor:
			return fmt.Errorf("the daemon at %s has been away for %v: %w", c.addr, c.opts.ReconnectFor, err)
		}
		if !rpc.IsAtLimit(err) {
			hadRoom = time.Now()
		}
		if err := retry.Sleep(ctx, backoff.Next(), nil); err != nil {
			return err
		}
	}
}
