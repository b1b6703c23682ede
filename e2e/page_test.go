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
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/check"
	"github.com/logplayer/logplayer/internal/proc"
	"github.com/logplayer/logplayer/internal/statuspage"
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

func TestPageTakesATokenAsThePassword(t *testing.T) {
	folder := t.TempDir()
	const token = "a-token-for-the-status-page"
	check.OK(t, os.WriteFile(filepath.Join(folder, "token"), []byte(token), 0o600))
	servers, err := proc.StartCluster(t.Context(), binary, folder, proc.ReferenceShards(binary, folder, 1),
		"http: 127.0.0.1:0\ntokens: [{name: page, file: token, rights: [read]}]\n")
	check.OK(t, err)
	t.Cleanup(servers.Kill)
	openBrowser(t, "http://anyone:"+token+"@"+pageAddr(servers.Daemon)).sees("#targets", "kv-0", "live")
}

// pageOf serves the page for a fixed status, and below the root, as a proxy might.
func pageOf(t *testing.T, status *pb.StatusResponse) *browser {
	server := httptest.NewServer(http.StripPrefix("/below", statuspage.Handler(func(context.Context) *pb.StatusResponse { return status })))
	t.Cleanup(server.Close)
	return openBrowser(t, server.URL+"/below/")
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

	// A command stays selected while the page is drawn again.
	b.eval(`getSelection().selectAllChildren(document.querySelector("#problems code"))`)
	check.Eventually(t, time.Minute, "more answers", func() bool {
		return b.eval(`performance.getEntriesByType("resource").filter((r) => r.initiatorType == "fetch").length > 3`) == true
	})
	check.Equal(t, b.eval("getSelection().toString()"), any("logplayer target reseed kv-999 --yes"))

	b.eval(`document.querySelector("#filter").focus()`)
	b.call("Input.insertText", object{"text": "kv-777"})
	b.sees("#targets tbody tr", "kv-777")

	for scheme, background := range map[string]string{"light": "rgb(244, 245, 247)", "dark": "rgb(18, 21, 26)"} {
		b.call("Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": scheme}}})
		check.Equal(t, b.eval("getComputedStyle(document.body).backgroundColor"), any(background))
	}
}
