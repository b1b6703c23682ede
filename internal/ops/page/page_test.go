package page_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/ops/page"
	"github.com/logplayer/logplayer/internal/testkit/check"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// What the page does in a browser is tested in e2e/page_test.go.
func TestRoutes(t *testing.T) {
	page := page.Handler(func(context.Context) *pb.StatusResponse {
		return &pb.StatusResponse{Log: &pb.LogStatus{Name: "main"}}
	}, func(*http.Request) string { return "" })
	for request, want := range map[string]string{
		"GET /":               "<title>LogPlayer</title>",
		"GET /assets/page.js": "status.json",
		"GET /status.json":    `"log":{"name":"main"`,
		"GET /assets/":        "not found",
		"GET /other":          "not found",
		"POST /status.json":   http.StatusText(http.StatusMethodNotAllowed),
	} {
		method, path, _ := strings.Cut(request, " ")
		w := httptest.NewRecorder()
		page.ServeHTTP(w, httptest.NewRequest(method, path, nil))
		check.Contains(t, w.Body.String(), want)
		check.Contains(t, w.Header().Get("Content-Security-Policy"), "default-src 'none'")
	}
}
