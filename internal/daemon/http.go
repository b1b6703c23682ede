package daemon

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/net/netutil"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/ingest"
	"github.com/logplayer/logplayer/internal/metrics"
	"github.com/logplayer/logplayer/internal/player"
	"github.com/logplayer/logplayer/internal/secure"
	"github.com/logplayer/logplayer/internal/statuspage"
	"github.com/logplayer/logplayer/internal/words"
)

func (d *Daemon) serveHTTP(ctx context.Context) error {
	c := d.setup.Load()
	guard := secure.HTTPGuard{Guard: &d.guard, NeedsCertificate: c.TLS.CA != ""}
	mux := http.NewServeMux()
	mux.Handle("GET /", guard.Require(mayLook, statuspage.Handler(d.status, d.flagsFor)))
	mux.Handle("GET /metrics", guard.Require(mayLook, metrics.Handler(d.status)))
	mux.Handle(ingest.Route, guard.Require(secure.Append, ingest.Handler(d.logServer, d.undeliveredOf)))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	// Ready is about the log alone: a target that is down is no reason to turn producers away.
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		switch err := d.readiness(r.Context()); {
		case d.drainState() != "":
			http.Error(w, d.drainState(), http.StatusServiceUnavailable)
		case err == nil:
			fmt.Fprintln(w, "ok")
		case guard.Check(r, mayLook) == nil:
			http.Error(w, words.Error(err), http.StatusServiceUnavailable)
		default:
			http.Error(w, "not ready. To see why: logplayer status", http.StatusServiceUnavailable)
		}
	})
	listener := netutil.LimitListener(d.http, max(c.Limits.Connections, 64))
	var handler http.Handler = mux
	if config := d.tlsConfig(tls.VerifyClientCertIfGiven); config != nil {
		listener = tls.NewListener(listener, config)
	} else if isLoopback(d.http) {
		own, _, _ := net.SplitHostPort(c.HTTPAddr()) // the config has checked it
		handler = guard.OwnNamesOnly(own, mux)
	}
	server := &http.Server{
		Handler: handler, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: time.Minute, MaxHeaderBytes: 32 << 10,
		ErrorLog: slog.NewLogLogger(d.logger.Handler(), slog.LevelDebug), // or anyone could flood the log with bad handshakes
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

func isLoopback(l net.Listener) bool { return l.Addr().(*net.TCPAddr).IP.IsLoopback() }

// readiness tells why appends would fail. A log that another daemon's hold has filled stays ready, since
// that daemon must be able to reach it.
func (d *Daemon) readiness(ctx context.Context) error {
	if _, err := d.describe(ctx); err != nil || d.embedded == nil || !d.embedded.Full() {
		return err
	}
	now := d.sample(ctx)
	holds := d.storage(now).GetHolds()
	for _, t := range now.targets {
		stopped := t.State != player.Live && t.State != player.Recovering
		if stopped && len(holds) > 0 && holds[0].GetName() == t.Name {
			return fmt.Errorf("the log is full, and target %s, which holds it, is %s", t.Name, t.State)
		}
	}
	return nil
}

// flagsFor returns the flags with which whoever sent a request would reach this daemon.
func (d *Daemon) flagsFor(r *http.Request) string {
	addr := d.grpc.Addr().(*net.TCPAddr)
	host := addr.IP.String()
	if addr.IP.IsUnspecified() {
		host = cmp.Or((&url.URL{Host: r.Host}).Hostname(), "127.0.0.1")
	}
	return config.AddrFlag(net.JoinHostPort(host, fmt.Sprint(addr.Port)))
}
