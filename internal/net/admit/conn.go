package admit

import (
	"context"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc/peer"
)

// Listener returns a listener that counts connections. It accepts connections past the limit while the reserve lasts,
// since one may be an operator's, and any other client should be told why it is refused.
func (g *Gate) Listener(l net.Listener) net.Listener { return listener{l, g} }

// CountConnection counts one of another protocol than gRPC, until release is called. The reserve is not for those.
func (g *Gate) CountConnection() (release func(), err error) {
	if !g.Connections.tryAcquire() {
		return nil, g.Connections.refuse("connections")
	}
	return g.Connections.release, nil
}

type listener struct {
	net.Listener
	gate *Gate
}

func (l listener) Accept() (net.Conn, error) {
	for {
		accepted, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		for _, m := range []*Meter{&l.gate.Connections, &l.gate.spare} {
			if m.tryAcquire() {
				c := &conn{TCPConn: accepted.(*net.TCPConn), gate: l.gate, counted: m}
				c.startCall()() // an empty call starts the idle timer of a connection in the reserve
				return c, nil
			}
		}
		l.gate.Connections.reached.Add(1)
		_ = accepted.Close() // never used
	}
}

type conn struct {
	*net.TCPConn // whose methods gRPC looks for
	gate         *Gate

	mu      sync.Mutex
	counted *Meter // nil once closed
	calls   int
	idle    *time.Timer
}

// An address leads from a call's peer to its connection.
type address struct {
	net.Addr
	conn *conn
}

func (c *conn) RemoteAddr() net.Addr { return address{c.TCPConn.RemoteAddr(), c} }

func connOf(ctx context.Context) *conn {
	p, _ := peer.FromContext(ctx)
	return p.Addr.(address).conn
}

func (c *conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counted != nil {
		c.counted.release()
		c.counted = nil
	}
	return c.TCPConn.Close()
}

// closeDelay gives a refusal time to reach the client before its connection is closed.
const closeDelay = 250 * time.Millisecond

// admit lets a connection make a limited call, if it is within the limit or now fits.
func (c *conn) admit() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.withinLimit() {
		return nil
	}
	time.AfterFunc(closeDelay, func() { _ = c.Close() })
	return c.gate.Connections.refuse("connections")
}

// withinLimit reports whether the connection counts as within the limit, and moves it out of the reserve if a place has
// become free. The caller must hold mu.
func (c *conn) withinLimit() bool {
	if g := c.gate; c.counted == &g.spare && g.Connections.tryAcquire() {
		g.spare.release()
		c.counted = &g.Connections
	}
	return c.counted != &c.gate.spare
}

// reserveIdleTimeout is how long a connection may keep a place in the reserve with no call.
const reserveIdleTimeout = 2 * time.Second

// startCall marks a call, until the function that it returns is called.
func (c *conn) startCall() (done func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls++
	if c.idle != nil {
		c.idle.Stop()
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.calls--
		if c.calls == 0 && !c.withinLimit() {
			c.idle = time.AfterFunc(reserveIdleTimeout, func() { _ = c.Close() })
		}
	}
}
