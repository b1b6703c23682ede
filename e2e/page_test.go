//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/ops/page"
	"github.com/logplayer/logplayer/internal/testkit/check"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func pageAddr(daemon *proc.Server) string {
	return regexp.MustCompile(`http=(\S+)`).FindStringSubmatch(daemon.Output())[1]
}

func TestPageFollowsARealDaemon(t *testing.T) {
	folder := t.TempDir()
	servers, err := proc.StartCluster(t.Context(), binary, folder, proc.ReferenceShards(binary, folder, 2), "http: 127.0.0.1:0\n")
	check.OK(t, err)
	t.Cleanup(servers.Kill)
	c, addr := cluster{servers, t, folder}, pageAddr(servers.Daemon)
	load := c.startLoad()
	defer load.stop()
	b := openBrowser(t, "http://"+addr)
	b.sees("#targets", "kv-0", "kv-1", "partition 1/2")
	b.sees("#headline", "No problems")
	b.sees("#producers", "yes")

	c.Shards[1].Kill()
	b.sees("#problems", "kv-1 suspended", c.Shards[1].Addr)
	b.sees("#targets tbody tr", "kv-1", "suspended")
	for _, line := range []string{"#lag path.line1", "#throughput path.line0", "#throughput path.appended"} {
		check.Eventually(t, time.Minute, line+" rises", func() bool {
			return b.eval(`(({width, height}) => width > 10 && height > 10)(document.querySelector("`+line+`").getBBox())`) == true
		})
	}

	load.stop()
	c.Daemon.Kill()
	b.sees("#away", "does not answer", "old")
	check.Equal(t, b.eval("document.title"), any("No answer · LogPlayer"))

	config := filepath.Join(folder, "logplayer.yaml")
	check.OK(t, os.WriteFile(config, []byte(strings.Replace(string(check.Must(os.ReadFile(config))), "http: 127.0.0.1:0", "http: "+addr, 1)), 0o600))
	check.OK(t, c.Shards[1].Start(t.Context()))
	check.OK(t, c.Daemon.Start(t.Context()))
	b.sees("#headline", "No problems")
	check.Equal(t, b.eval(`document.querySelector("#away").checkVisibility()`), any(false))
}

func TestPageTakesATokenAndSaysWhenItIsWithdrawn(t *testing.T) {
	folder := t.TempDir()
	const token, nextToken = "a-token-for-the-status-page", "the-next-token-for-the-status-page"
	check.OK(t, os.WriteFile(filepath.Join(folder, "token"), []byte(token), 0o600))
	servers, err := proc.StartCluster(t.Context(), binary, folder, proc.ReferenceShards(binary, folder, 1),
		"http: 127.0.0.1:0\ntokens: [{name: page, file: token, rights: [read]}]\n")
	check.OK(t, err)
	t.Cleanup(servers.Kill)
	b := openBrowser(t, "http://anyone:"+token+"@"+pageAddr(servers.Daemon))
	b.sees("#targets", "kv-0", "live")

	reloadWith := func(file, from, to string) {
		path := filepath.Join(folder, file)
		check.OK(t, os.WriteFile(path, []byte(strings.Replace(string(check.Must(os.ReadFile(path))), from, to, 1)), 0o600))
		servers.Daemon.Signal(syscall.SIGHUP)
	}
	reloadWith("logplayer.yaml", "[read]", "[append]")
	b.sees("#away", "refuses this page", "needs the right", "keeps asking")
	b.sees("#headline", "No access")
	reloadWith("logplayer.yaml", "[append]", "[read]")
	b.sees("#headline", "No problems")

	reloadWith("token", token, nextToken)
	b.sees("#away", "no longer accepts this token", "old", "Sign in again")
	b.sees("#headline", "No access")

	// The notice goes on counting, but the page asks no more: each request would open the sign-in dialog.
	const requests = `performance.getEntriesByType("resource").filter((r) => r.name.endsWith("status.json")).length`
	asked := b.eval(requests)
	for range 3 {
		b.waitFor(fmt.Sprintf(`document.querySelector("#away").innerText != %q`, b.texts("#away")[0]))
	}
	check.Equal(t, b.eval(requests), asked)

	// The link loads the page again. The token in its address stands in for one typed into the dialog.
	reloadWith("token", nextToken, token)
	check.Eventually(t, time.Minute, "the token to be accepted again", func() bool {
		response, err := http.Get("http://anyone:" + token + "@" + pageAddr(servers.Daemon))
		check.OK(t, err)
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK
	})
	b.eval(`document.querySelector("#away a").click()`)
	b.sees("#headline", "No problems")
}

func noFlags(*http.Request) string { return "" }

func TestPageDoesNotBlameTheTokenForASlowStatus(t *testing.T) {
	var slow atomic.Bool
	page := page.Handler(func(ctx context.Context) *pb.StatusResponse {
		if slow.Load() {
			<-ctx.Done()
		}
		return &pb.StatusResponse{}
	}, noFlags)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, _, ok := r.BasicAuth(); !ok {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		page.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	b := openBrowser(t, "http://anyone:token@"+server.Listener.Addr().String())
	b.sees("#headline", "No problems")
	slow.Store(true)
	b.sees("#away", "does not answer", "keeps asking")
	slow.Store(false)
	b.sees("#headline", "No problems")
}

// A 401 reaches the page at once when the user cancels the sign-in dialog, or when it has no challenge.
func TestPageExplainsAPlain401(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("/", page.Handler(nil, noFlags))
	mux.HandleFunc("/status.json", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "unknown token", http.StatusUnauthorized) })
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	openBrowser(t, server.URL).sees("#away", "no longer accepts this token", "401 unknown token", "Sign in again")
}

// pageOf serves the page for a fixed status.
func pageOf(t *testing.T, status *pb.StatusResponse) *browser {
	b, _ := servePage(t, func() *pb.StatusResponse { return status })
	return b
}

// servePage serves the page below the root, as a proxy might, and opens it.
func servePage(t *testing.T, status func() *pb.StatusResponse) (*browser, *httptest.Server) {
	server := httptest.NewServer(http.StripPrefix("/below", page.Handler(func(context.Context) *pb.StatusResponse { return status() }, noFlags)))
	t.Cleanup(server.Close)
	return openBrowser(t, server.URL+"/below/"), server
}

func TestPageKeepsUsersTextAsText(t *testing.T) {
	const markup = `"><img src=x onerror=alert(1)><script>alert(1)</script>&amp;`
	const text, shown = markup + "\u202e", markup + `\u{202e}`
	b := pageOf(t, &pb.StatusResponse{
		Daemon:    &pb.DaemonStatus{Version: text, ReloadError: text},
		Log:       &pb.LogStatus{Name: text, Storage: &pb.Storage{Advice: text, Holds: []*pb.HoldStatus{{Name: text}}}},
		Producers: []*pb.ProducerStatus{{Name: text}},
		Targets: []*pb.TargetStatus{{
			Name: text, State: text, Url: text, Error: text, Advice: "Type: logplayer target resume " + text, Selector: &pb.Selector{Tables: []string{text}},
		}},
	})
	for _, part := range []string{"#problems", "#problems code", "#log", "#lag", "#throughput", "#targets", "#producers", "#holds", "#daemon"} {
		b.sees(part, shown)
	}
	check.Equal(t, b.eval(`document.querySelectorAll("main img, main script").length`), any(0.0))
	b.sees("#targets tbody tr", "?\t?\t?") // neither its index nor what it lacks is known
}

func TestPageShowsARoleAndADrain(t *testing.T) {
	b := pageOf(t, &pb.StatusResponse{Log: &pb.LogStatus{Name: "main", Role: "standby"}})
	b.sees("#log", "standby", "takes over")
	b.sees("#headline", "No problems")
	pageOf(t, &pb.StatusResponse{Daemon: &pb.DaemonStatus{Drain: "draining"}}).sees("#problems", "daemon is draining", "logplayer drain --cancel")
}

func TestPageWithAThousandTargets(t *testing.T) {
	status := &pb.StatusResponse{Log: &pb.LogStatus{Name: "main"}}
	for i := range 1000 {
		status.Targets = append(status.Targets, &pb.TargetStatus{Name: fmt.Sprint("kv-", i), State: "live"})
	}
	status.Targets[999].State, status.Targets[999].Error = "halted", "it is at 40. Reseed it: logplayer target reseed kv-999 --yes. Or do not"
	b := pageOf(t, status)
	b.sees("#targets tbody tr", "kv-999", "halted")
	b.sees("#targets", "The first 50 of 1,000")
	b.sees("#lag", "kv-999", "6 of 1,000 targets")

	check.Equal(t, b.texts("#targets code"), []string{"logplayer target reseed kv-999 --yes"})

	// A command stays selected while the page is drawn again.
	b.eval(`getSelection().selectAllChildren(document.querySelector("#problems code"))`)
	check.Eventually(t, time.Minute, "more answers", func() bool {
		return b.eval(`performance.getEntriesByType("resource").filter((r) => r.initiatorType == "fetch").length > 3`) == true
	})
	check.Equal(t, b.eval("getSelection().toString()"), any("logplayer target reseed kv-999 --yes"))

	b.fill("#filter", "kv-777")
	b.sees("#targets tbody tr", "kv-777")

	for scheme, background := range map[string]string{"light": "rgb(244, 245, 247)", "dark": "rgb(18, 21, 26)"} {
		b.call("Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": scheme}}})
		check.Equal(t, b.eval("getComputedStyle(document.body).backgroundColor"), any(background))
	}
}
