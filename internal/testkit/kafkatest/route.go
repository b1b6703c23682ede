package kafkatest

import (
	"io"
	"net"
	"sync"
)

// A Route is a proxy to one listener of a broker, which advertises it in place of that listener.
type Route struct {
	Addr string

	listener net.Listener
	// flowing is locked for writing while the route is cut.
	flowing sync.RWMutex
}

func newRoute(addr, to string) (*Route, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	r := &Route{Addr: addr, listener: listener}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go r.forward(conn, to)
		}
	}()
	return r, nil
}

// Cut holds back all bytes until Mend. They then arrive, even if their sender has died, as they may over a real network.
func (r *Route) Cut() { r.flowing.Lock() }

// Mend ends a cut.
func (r *Route) Mend() { r.flowing.Unlock() }

func (r *Route) forward(client net.Conn, to string) {
	defer client.Close()
	broker, err := net.Dial("tcp", to)
	if err != nil {
		return
	}
	defer broker.Close()
	go func() {
		_, _ = io.Copy(broker, held{client, r}) // either end may die
		_ = broker.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(client, held{broker, r})
}

// held returns from a read only while its route is not cut.
type held struct {
	io.Reader
	route *Route
}

func (h held) Read(b []byte) (int, error) {
	n, err := h.Reader.Read(b)
	h.route.flowing.RLock()
	defer h.route.flowing.RUnlock()
	return n, err
}

// close does not wait for connections, each of which ends with its broker.
func (r *Route) close() { _ = r.listener.Close() }
