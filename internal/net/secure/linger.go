package secure

import (
	"io"
	"net"
	"time"

	"google.golang.org/grpc/credentials"
)

const linger = 200 * time.Millisecond

// lingeringCredentials keeps a connection open for a moment after a failed handshake. In TLS 1.3 the client
// is already writing by then, and closing at once would give it a broken pipe in place of the cause.
type lingeringCredentials struct {
	credentials.TransportCredentials
}

func (l lingeringCredentials) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	kept := &keptOpen{Conn: raw}
	conn, info, err := l.TransportCredentials.ServerHandshake(kept)
	kept.released = true
	if err != nil && raw.SetReadDeadline(time.Now().Add(linger)) == nil {
		_, _ = io.Copy(io.Discard, raw) // however that ends, gRPC closes the connection next
	}
	return conn, info, err
}

type keptOpen struct {
	net.Conn
	released bool
}

func (c *keptOpen) Close() error {
	if !c.released {
		return nil
	}
	return c.Conn.Close()
}
