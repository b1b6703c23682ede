//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

// appendThroughKills pipes the lines to `append`, and at random places in them kills a shard, the
// daemon or the command itself. It returns each key's value from the shards' dumps.
func appendThroughKills(t *testing.T, key string, lines [][]byte) map[string]json.RawMessage {
	c := startCluster(t, 3)
	victims := append(slices.Clone(c.Shards), c.Daemon, c.Daemon, nil) // nil is the command
	kills := map[int]int{}
	// Once the command has read more than a pipe holds, it has connected, and so will reconnect.
	first := 0
	for fed := 0; fed < 70<<10; first++ {
		fed += len(lines[first])
	}
	for i, line := range rand.Perm(len(lines) - first)[:4*len(victims)] {
		kills[first+line] = i % len(victims)
	}
	for done := false; !done; {
		cmd := c.command("append", "--producer", "load", "--table", "t", "--key", key)
		var stderr bytes.Buffer
		cmd.Stderr = &stderr
		stdin := check.Must(cmd.StdinPipe())
		check.OK(t, cmd.Start())
		done = true
		for i := 0; done && i < len(lines); i++ {
			if _, err := stdin.Write(append(lines[i], '\n')); err != nil {
				t.Fatal(err, cmd.Wait(), &stderr)
			}
			victim, due := kills[i]
			delete(kills, i)
			if !due {
				continue
			}
			time.Sleep(rand.N(3 * time.Millisecond))
			if server := victims[victim]; server != nil {
				server.Kill()
				check.OK(t, server.Start(t.Context()))
			} else {
				check.OK(t, cmd.Process.Kill())
				done = false
			}
		}
		stdin.Close()
		if err := cmd.Wait(); done && err != nil {
			t.Fatal(err, &stderr)
		}
	}
	c.run("wait", "--timeout", "5m")

	var status struct{ Log struct{ Last int } }
	check.OK(t, json.Unmarshal(c.run("status", "--json"), &status))
	check.Equal(t, status.Log.Last, len(lines)) // a put that went in twice would not show in a dump
	values := map[string]json.RawMessage{}
	for _, shard := range c.Shards {
		records := c.dump(shard)
		if len(records) < len(lines)/4 {
			t.Fatalf("a shard has %d of %d records", len(records), len(lines))
		}
		for _, r := range records {
			check.Equal(t, values[r.Key], nil)
			values[r.Key] = r.Value
		}
	}
	check.Equal(t, len(values), len(lines))
	return values
}

func TestGoSourceTreeArrivesWhole(t *testing.T) {
	type file struct {
		Path   string `json:"path"`
		Text   string `json:"text,omitempty"`
		Binary []byte `json:"binary,omitempty"`
	}
	goroot := strings.TrimSpace(string(check.Must(exec.Command("go", "env", "GOROOT").Output())))
	tree := os.DirFS(filepath.Join(goroot, "src"))
	var lines [][]byte
	check.OK(t, fs.WalkDir(tree, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		f := file{Path: path, Binary: check.Must(fs.ReadFile(tree, path))}
		if utf8.Valid(f.Binary) {
			f.Text, f.Binary = string(f.Binary), nil
		}
		lines = append(lines, check.Must(json.Marshal(f)))
		return nil
	}))
	if len(lines) < 5000 {
		t.Fatalf("only %d files in %s", len(lines), goroot)
	}
	for path, value := range appendThroughKills(t, "path", lines) {
		var f file
		check.OK(t, json.Unmarshal(value, &f))
		if f.Text+string(f.Binary) != string(check.Must(fs.ReadFile(tree, path))) {
			t.Fatalf("%s differs", path)
		}
	}
	t.Logf("%d files", len(lines))
}

func TestISO3166ArrivesWhole(t *testing.T) {
	content, err := os.ReadFile("../.tools/iso_3166-2.json")
	if err != nil {
		t.Fatalf("%v: `make test` installs it", err)
	}
	var list map[string][]json.RawMessage
	check.OK(t, json.Unmarshal(content, &list))
	var lines [][]byte
	want := map[string]json.RawMessage{}
	for _, pretty := range list["3166-2"] {
		var line bytes.Buffer
		var subdivision struct{ Code string }
		check.OK(t, json.Compact(&line, pretty))
		check.OK(t, json.Unmarshal(pretty, &subdivision))
		lines, want[subdivision.Code] = append(lines, line.Bytes()), line.Bytes()
	}
	check.Contains(t, string(want["CH-ZH"]), "Zürich")
	check.Equal(t, appendThroughKills(t, "code", lines), want)
	t.Logf("%d subdivisions", len(lines))
}
