package bucket

import (
	"context"
	"net"
	"net/http"
	"time"
)

// newTransport gives up on a connection that moves no byte for as long as its patience. A limit on
// the whole call would keep a large file from ever crossing a slow link.
func newTransport(patience time.Duration) *http.Transport {
	dialer := net.Dialer{Timeout: patience}
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return watchedConn{conn, patience}, nil
		},
		MaxIdleConnsPerHost: 16,
		IdleConnTimeout:     patience / 2,
		DisableCompression:  true,
	}
}

// A watchedConn moves both deadlines at once, since the read of an answer waits all through an upload.
type watchedConn struct {
	net.Conn
	patience time.Duration
}

func (c watchedConn) Read(p []byte) (int, error) {
	if err := c.SetDeadline(time.Now().Add(c.patience)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	if err := c.SetDeadline(time.Now().Add(c.patience)); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}
