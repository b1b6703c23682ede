package daemon_test

import (
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/daemontest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func withHTTP(t *testing.T, yaml string) *daemontest.Daemon {
	free := check.Must(net.Listen("tcp", "127.0.0.1:0"))
	check.OK(t, free.Close())
	return daemontest.Start(t, "http: "+free.Addr().String()+"\ntables: [{name: t, columns: 'v:string'}, {name: typo, columns: 'v:string'}]\n"+yaml)
}

// ask sends a request as a page that was loaded from the host would. With a body it is a POST.
func ask(t *testing.T, d *daemontest.Daemon, host, path, body string) string {
	method := map[bool]string{true: http.MethodGet, false: http.MethodPost}[body == ""]
	request := check.Must(http.NewRequestWithContext(t.Context(), method, "http://"+d.Config.HTTP+path, strings.NewReader(body)))
	request.Host, request.Close = host, true
	request.Header.Set("Origin", "http://"+host)
	response, err := http.DefaultClient.Do(request)
	check.OK(t, err)
	defer response.Body.Close()
	return response.Status + " " + string(check.Must(io.ReadAll(response.Body)))
}

func TestWithoutTokensALoopbackServerAnswersOnlyToItsOwnNames(t *testing.T) {
	d := withHTTP(t, "")
	for host, want := range map[string]string{
		"other.example": "403", "other.example:7601": "403", "localhost.other.example": "403", "127.0.0.1.other.example": "403",
		"localhost:7601": "200", "127.0.0.1": "200", "[::1]:7601": "200",
	} {
		check.Contains(t, ask(t, d, host, "/status.json", "")[:3], want)
		check.Contains(t, ask(t, d, host, "/v1/tables/t/records", "{}")[:3], want)
	}
	check.Equal(t, check.Must(adminOf(t, d).Status(t.Context(), &pb.StatusRequest{})).GetLog().GetLast(), 3)
}

func TestWhatNoTargetTakesIsNamedUntilOneDoes(t *testing.T) {
	d := withHTTP(t, "targets: [{name: a, url: bolt://a, tables: [t], partition: 0/2}, {name: b, url: bolt://b, tables: [t], partition: 1/2}]")
	admin := adminOf(t, d)
	undelivered := func(want string) {
		t.Helper()
		check.Eventually(t, time.Minute, want, func() bool {
			return strings.Join(check.Must(admin.Status(t.Context(), &pb.StatusRequest{})).GetUndelivered(), "; ") == want
		})
	}
	check.Equal(t, strings.Contains(ask(t, d, "localhost", "/v1/tables/t/records", "{}"), "warning"), false)
	check.Contains(t, ask(t, d, "localhost", "/v1/tables/typo/records", "{}"), `"warning":"no target of this daemon takes table typo"`)
	undelivered("table typo")

	all := d.Config.Targets
	d.Config.Targets = all[:1]
	check.Must(admin.Reload(t.Context(), &pb.ReloadRequest{}))
	undelivered("partition 1/2 of the tables t; table typo")
	check.Contains(t, ask(t, d, "localhost", "/v1/tables/t/records", "{}"), "takes partition 1/2 of table t")

	d.Config.Targets = slices.Concat(all, parse(t, d, "targets: [{name: c, url: bolt://c, tables: [typo]}]").Targets)
	check.Must(admin.Reload(t.Context(), &pb.ReloadRequest{}))
	undelivered("")
}

func TestNotReadyWhileAStoppedTargetHasFilledTheLog(t *testing.T) {
	d := withHTTP(t, "log: {max_bytes: 1MiB}\ntargets: [{name: kv, url: bolt://kv}]")
	check.OK(t, act(t, d, pb.Action_ACTION_PAUSE, 0))
	check.Contains(t, ask(t, d, "localhost", "/readyz", ""), "200")
	for strings.HasPrefix(ask(t, d, "localhost", "/v1/tables/t/records", `{"v":"`+strings.Repeat("x", 100<<10)+`"}`), "200") {
	}
	check.Contains(t, ask(t, d, "localhost", "/readyz", ""), "503")
	check.OK(t, act(t, d, pb.Action_ACTION_RESUME, 0))
	check.Eventually(t, time.Minute, "readiness", func() bool { return strings.HasPrefix(ask(t, d, "localhost", "/readyz", ""), "200") })
}
