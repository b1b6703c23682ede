package daemon

import (
	"context"
	"crypto/tls"
	"net"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/ingest/listen"
)

// A listener speaks another system's protocol to producers.
type listener struct {
	config.Listener
	socket net.Listener
}

func (d *Daemon) openListeners(c config.Config) error {
	for _, l := range c.Listeners() {
		socket, err := openSocket(l.Addr, c.MayBeExposed(), "`"+l.Key+"`")
		if err != nil {
			return err
		}
		d.listeners = append(d.listeners, listener{l, socket})
	}
	return nil
}

func (d *Daemon) serveListener(ctx context.Context, l listener) {
	listen.Serve(ctx, l.socket, listen.Host{
		Writer: d.log.AwaitWriter, Guard: &d.guard, Gate: d.gate,
		TLS: d.tlsConfig(tls.RequireAndVerifyClientCert), Logger: d.logger.With("listener", l.Key),
	}, l.NewProtocol())
}

// sockets returns all that the daemon listens on.
func (d *Daemon) sockets() (all []net.Listener) {
	for _, socket := range []net.Listener{d.grpc, d.http} {
		if socket != nil {
			all = append(all, socket)
		}
	}
	for _, l := range d.listeners {
		all = append(all, l.socket)
	}
	return all
}
