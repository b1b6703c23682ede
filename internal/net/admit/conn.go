package admit

import (
	"context"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc/peer"
)

// Listener counts connections. One past the limit is still taken while the reserve lasts, since it
// may be an operator's, and any other deserves to be told why it is turned away.
func (g *Gate) Listener(l net.Listener) net.Listener { return listener{l, g} }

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
			if m.take() {
				c := &conn{TCPConn: accepted.(*net.TCPConn), gate: l.gate, counted: m}
				c.busy()()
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
		c.counted.give()
		c.counted = nil
	}
	return c.TCPConn.Close()
}

// farewell is how long a refusal has to get out before its connection ends.
const farewell = 250 * time.Millisecond

// admit lets a connection make a limited call, if it is within the limit or now fits.
func (c *conn) admit() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fits() {
		return nil
	}
	time.AfterFunc(farewell, func() { _ = c.Close() })
	return c.gate.Connections.refuse("connections")
}

// fits needs mu.
func (c *conn) fits() bool {
	if g := c.gate; c.counted == &g.spare && g.Connections.take() {
		g.spare.give()
		c.counted = &g.Connections
	}
	return c.counted != &c.gate.spare
}

// idleFor is how long a connection may keep a place in the reserve with no call.
const idleFor = 2 * time.Second

// busy marks a call, until the function that it returns is called.
func (c *conn) busy() (done func()) {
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
		if c.calls == 0 && !c.fits() {
			c.idle = time.AfterFunc(idleFor, func() { _ = c.Close() })
		}
	}
}
