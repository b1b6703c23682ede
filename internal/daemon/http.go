package daemon

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"golang.org/x/net/netutil"

	"github.com/logplayer/logplayer/internal/ingest"
	"github.com/logplayer/logplayer/internal/metrics"
	"github.com/logplayer/logplayer/internal/secure"
	"github.com/logplayer/logplayer/internal/statuspage"
	"github.com/logplayer/logplayer/internal/words"
)

func (d *Daemon) serveHTTP(ctx context.Context) error {
	c := d.setup.Load()
	guard := secure.HTTPGuard{Guard: &d.guard, NeedsCertificate: c.TLS.CA != ""}
	mux := http.NewServeMux()
	mux.Handle("GET /", guard.Require(mayLook, statuspage.Handler(d.status)))
	mux.Handle("GET /metrics", guard.Require(mayLook, metrics.Handler(d.status)))
	mux.Handle(ingest.Route, guard.Require(secure.Append, ingest.Handler(d.logServer)))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	// Ready is about the log alone: a target that is down is no reason to turn producers away.
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		switch _, err := d.describe(r.Context()); {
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
	if config := d.tlsConfig(tls.VerifyClientCertIfGiven); config != nil {
		listener = tls.NewListener(listener, config)
	}
	server := &http.Server{
		Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: time.Minute, MaxHeaderBytes: 32 << 10,
		ErrorLog: slog.NewLogLogger(d.logger.Handler(), slog.LevelDebug), // or anyone could flood the log with bad handshakes
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}
