package e2e

import (
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/logplayer/logplayer/internal/base/proc"
)

// TestScripts types the commands in testdata/script. Beside testscript's own, they have:
//
//	start NAME [ARG]...   start a server, or the same one again; $NAME is its address
//	stop NAME, crash NAME end it with SIGTERM or SIGKILL
//	exits CODE ARG...     run logplayer and expect this exit code
//	expand FILE           replace the variables in a file
//	curl NAME PATH [FILE] get a page of a daemon's HTTP server, or post a file to it
//	repeat N TEXT FILE    write N lines, with # as the line's number and @ as 10,000 letters
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", filepath.Dir(binary)+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv("LOGPLAYER_ADDR", "unset") // so that no script reaches the default port
			env.Values["servers"] = map[string]*proc.Server{}
			return os.CopyFS(filepath.Join(env.WorkDir, "stored"), os.DirFS("testdata/stored"))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"start": start, "stop": stop, "exits": exits, "expand": expand, "curl": curl, "repeat": repeat,
			"crash": func(ts *testscript.TestScript, _ bool, args []string) { servers(ts)[args[0]].Kill() },
		},
	})
}

func servers(ts *testscript.TestScript) map[string]*proc.Server {
	return ts.Value("servers").(map[string]*proc.Server)
}

func start(ts *testscript.TestScript, _ bool, args []string) {
	name := args[0]
	if len(args) > 1 {
		server := proc.New(append([]string{"sh", "-c", `cd "$0" && exec "$@"`, ts.MkAbs("."), binary}, args[1:]...)...)
		if old := servers(ts)[name]; old != nil {
			server.Addr = old.Addr
		}
		servers(ts)[name] = server
		ts.Defer(server.Kill)
	}
	ts.Check(servers(ts)[name].Start(context.Background()))
	ts.Setenv(name, servers(ts)[name].Addr)
	if name == "DAEMON" {
		ts.Setenv("LOGPLAYER_ADDR", servers(ts)[name].Addr)
	}
}

func stop(ts *testscript.TestScript, _ bool, args []string) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	ts.Check(servers(ts)[args[0]].Stop(ctx))
}

func exits(ts *testscript.TestScript, _ bool, args []string) {
	if err := ts.Exec("logplayer", args[1:]...); err == nil || err.Error() != "exit status "+args[0] {
		ts.Fatalf("want exit status %s, got %v", args[0], err)
	}
}

func expand(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(os.Expand(ts.ReadFile(args[0]), ts.Getenv)), 0o600))
}

func curl(ts *testscript.TestScript, _ bool, args []string) {
	addr := regexp.MustCompile(`http=(\S+)`).FindStringSubmatch(servers(ts)[args[0]].Output())[1]
	method, body := http.MethodGet, ""
	if len(args) > 2 {
		method, body = http.MethodPost, ts.ReadFile(args[2])
	}
	request, err := http.NewRequest(method, "http://"+addr+args[1], strings.NewReader(body))
	ts.Check(err)
	response, err := http.DefaultClient.Do(request)
	ts.Check(err)
	defer response.Body.Close()
	_, err = io.Copy(ts.Stdout(), io.MultiReader(strings.NewReader(response.Status+"\n"), response.Body))
	ts.Check(err)
}

func repeat(ts *testscript.TestScript, _ bool, args []string) {
	n, err := strconv.Atoi(args[0])
	ts.Check(err)
	var text strings.Builder
	for i := range n {
		text.WriteString(strings.NewReplacer("#", strconv.Itoa(i+1), "@", strings.Repeat("x", 10_000)).Replace(args[1]) + "\n")
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[2]), []byte(text.String()), 0o600))
}
