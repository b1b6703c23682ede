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

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/config"
	httpingest "github.com/logplayer/logplayer/internal/ingest/http"
	"github.com/logplayer/logplayer/internal/net/secure"
	"github.com/logplayer/logplayer/internal/ops/metrics"
	"github.com/logplayer/logplayer/internal/ops/page"
)

func (d *Daemon) serveHTTP(ctx context.Context) error {
	c := d.control.Setup()
	guard := secure.HTTPGuard{Guard: &d.guard, NeedsCertificate: c.TLS.CA != ""}
	mux := http.NewServeMux()
	mux.Handle("GET /", guard.Require(mayLook, page.Handler(d.monitor.Status, d.flagsFor)))
	mux.Handle("GET /metrics", guard.Require(mayLook, metrics.Handler(d.monitor.Status)))
	mux.Handle(httpingest.Route, guard.Require(secure.Append, httpingest.Handler(d.logServer, d.control.Coverage().UndeliveredOf)))
	for route, handler := range d.otlp.Handlers() {
		mux.Handle(route, guard.Require(secure.Append, handler))
	}
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	// Ready is about the log alone: a target that is down is no reason to turn producers away.
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		switch err := d.monitor.Readiness(r.Context()); {
		case d.control.DrainState() != "":
			http.Error(w, d.control.DrainState(), http.StatusServiceUnavailable)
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

// flagsFor returns the flags with which whoever sent a request would reach this daemon.
func (d *Daemon) flagsFor(r *http.Request) string {
	addr := d.grpc.Addr().(*net.TCPAddr)
	host := addr.IP.String()
	if addr.IP.IsUnspecified() {
		host = cmp.Or((&url.URL{Host: r.Host}).Hostname(), "127.0.0.1")
	}
	return config.AddrFlag(net.JoinHostPort(host, fmt.Sprint(addr.Port)))
}
