// Package listen has the rules that all listeners for other systems' protocols share: TLS, the token as a password,
// the limits on connections and bytes, and no answer before the sync. A protocol only reads requests and makes answers.
package listen

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/net/admit"
	"github.com/logplayer/logplayer/internal/net/secure"
)

// A Protocol is what one listener speaks.
type Protocol interface {
	// Serve reads a connection's requests until that fails. It is called for many connections at once. The answers that it
	// has queued are still sent after it has returned, and its error is logged unless the client has just left.
	Serve(ctx context.Context, c *Conn) error
}

// A Worker is a Protocol that also has work to do apart from its connections.
type Worker interface {
	// Work returns once ctx has ended.
	Work(ctx context.Context, host Host)
}

// A Host is the daemon, as a listener needs it.
type Host struct {
	// Writer returns the log's writer, or why that is not here.
	Writer func(context.Context) (*writer.Writer, error)
	Guard  *secure.Guard
	Gate   *admit.Gate
	// TLS is nil for a listener without.
	TLS    *tls.Config
	Logger *slog.Logger
}

// Serve returns once ctx has ended, and all connections with it. It closes the listener.
func Serve(ctx context.Context, l net.Listener, host Host, protocol Protocol) {
	s := &server{Host: host, protocol: protocol, warnings: newWarnings(host.Logger)}
	var conns sync.WaitGroup
	defer conns.Wait()
	defer context.AfterFunc(ctx, func() { _ = l.Close() })()
	if worker, ok := protocol.(Worker); ok {
		conns.Go(func() { worker.Work(ctx, host) })
	}
	for {
		accepted, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // such as too many open files, which passes
			s.warn("cannot accept a connection", nil, err)
			_ = retry.Sleep(ctx, 100*time.Millisecond, nil)
			continue
		}
		release, err := s.Gate.CountConnection()
		if err != nil {
			s.warn("a client is turned away", accepted.RemoteAddr(), err)
			_ = accepted.Close() // never used
			continue
		}
		conns.Go(func() {
			defer release()
			if err := s.serve(ctx, accepted); ctx.Err() == nil && !isDeparture(err) {
				s.warn("a client is disconnected", accepted.RemoteAddr(), err)
			}
		})
	}
}

type server struct {
	Host
	protocol Protocol
	*warnings
}

// isDeparture reports whether a connection has ended in a way that concerns nobody but its client.
func isDeparture(err error) bool {
	return err == nil || errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}
