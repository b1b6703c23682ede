// Package page serves the read-only status page. The page is static, and fills itself
// from status.json.
package page

import (
	"context"
	"embed"
	"encoding/json"
	"net/http"
	"time"

	"github.com/logplayer/logplayer/internal/ops/report"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

//go:embed assets
var assets embed.FS

// policy lets the page load only its own files, and takes from its scripts every way of turning
// text into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Handler serves the page at /, its assets, and /status.json. The commands that it shows get the flags
// with which the reader of a request would reach the daemon.
func Handler(status func(context.Context) *pb.StatusResponse, flags func(*http.Request) string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, assets, "assets/index.html")
	})
	mux.Handle("GET /assets/{file}", http.FileServerFS(assets))
	mux.HandleFunc("GET /status.json", func(w http.ResponseWriter, r *http.Request) {
		body, err := json.Marshal(report.New(status(r.Context()), time.Now()).WithFlags(flags(r)))
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(append(body, '\n')) // the client has gone
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}
