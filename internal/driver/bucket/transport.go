package bucket

import (
	"context"
	"net"
	"net/http"
	"time"
)

// newTransport gives up on a connection that transfers nothing for the length of the timeout. A limit on the whole
// call would keep a large file from ever crossing a slow link.
func newTransport(timeout time.Duration) *http.Transport {
	dialer := net.Dialer{Timeout: timeout}
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return idleTimeoutConn{conn, timeout}, nil
		},
		MaxIdleConnsPerHost: 16,
		IdleConnTimeout:     timeout / 2,
		DisableCompression:  true,
	}
}

// An idleTimeoutConn extends both deadlines on every read and write, because the read of a response is already
// waiting while the request is uploaded.
type idleTimeoutConn struct {
	net.Conn
	timeout time.Duration
}

func (c idleTimeoutConn) Read(p []byte) (int, error) {
	if err := c.SetDeadline(time.Now().Add(c.timeout)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

func (c idleTimeoutConn) Write(p []byte) (int, error) {
	if err := c.SetDeadline(time.Now().Add(c.timeout)); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}
