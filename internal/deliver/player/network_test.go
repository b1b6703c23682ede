package player_test

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"
)

// A link is an address in memory, so that real gRPC can run under a fake clock.
type link struct {
	mu       sync.Mutex
	listener *bufconn.Listener
	conns    []*conn
	dials    atomic.Int64
	// silent makes every connection half open: writes succeed, and nothing arrives.
	silent atomic.Bool
}

type conn struct {
	net.Conn
	link *link
	deaf atomic.Bool // once bytes have been lost, the connection stays useless
}

func (c *conn) Write(b []byte) (int, error) {
	if c.link.silent.Load() || c.deaf.Load() {
		c.deaf.Store(true)
		return len(b), nil
	}
	return c.Conn.Write(b)
}

func (c *conn) Read(b []byte) (int, error) {
	for {
		n, err := c.Conn.Read(b)
		if err != nil || !c.link.silent.Load() && !c.deaf.Load() {
			return n, err
		}
		c.deaf.Store(true)
	}
}

func (l *link) listen() net.Listener {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.listener = bufconn.Listen(64 << 10)
	return l.listener
}

func (l *link) dialer() grpc.DialOption {
	return grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
		l.dials.Add(1)
		l.mu.Lock()
		listener := l.listener
		l.mu.Unlock()
		raw, err := listener.DialContext(ctx)
		if err != nil {
			return nil, errors.New("connection refused")
		}
		c := &conn{Conn: raw, link: l}
		l.mu.Lock()
		defer l.mu.Unlock()
		l.conns = append(l.conns, c)
		return c, nil
	})
}

// cut breaks every connection.
func (l *link) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.conns {
		c.Close()
	}
	l.conns = nil
}
