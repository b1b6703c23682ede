// Package docs_test holds the pages to what the code does.
package docs_test

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/span"
)

// table returns the cells of the first table after a heading of protocol.md, less its head.
func table(t *testing.T, heading string) (rows [][]string) {
	t.Helper()
	page, err := os.ReadFile("protocol.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "\n"+heading+"\n")
	section, _, _ = strings.Cut(section, "\n#")
	_, body, _ := strings.Cut(section, "---|\n")
	body, _, _ = strings.Cut(body, "\n\n")
	for line := range strings.Lines(body) {
		cells := strings.Split(strings.Trim(line, "|\n"), "|")
		for i := range cells {
			cells[i] = strings.Trim(cells[i], " `")
		}
		rows = append(rows, cells)
	}
	if len(rows) == 0 {
		t.Fatalf("protocol.md has no table under %q", heading)
	}
	return rows
}

func TestKeyHashes(t *testing.T) {
	for _, row := range table(t, "### Key hashes") {
		key, err := hex.AppendDecode([]byte{}, []byte(row[0]))
		if err != nil {
			t.Fatal(err)
		}
		m := span.Put("users", key, nil)
		if hash, _ := span.Place(span.Entry{}, m); fmt.Sprintf("%016x", hash) != row[2] {
			t.Errorf("key %q hashes to %016x, and the page says %s", key, hash, row[2])
		}
		for column, n := range []uint32{2, 3, 10} {
			for i := range n {
				selector, err := span.NewSelector(nil, i, n)
				if err != nil {
					t.Fatal(err)
				}
				if takes, want := selector.Takes(span.Entry{}, m), row[3+column]; takes != (strconv.Itoa(int(i)) == want) {
					t.Errorf("partition %d/%d takes key %q: %v, and the page puts it in %s", i, n, key, takes, want)
				}
			}
		}
	}
}

func TestSelectorFingerprints(t *testing.T) {
	for _, row := range table(t, "### Selector fingerprints") {
		var patterns []string
		if err := json.Unmarshal([]byte(row[0]), &patterns); err != nil {
			t.Fatal(err)
		}
		var i, n uint32
		if _, err := fmt.Sscanf(row[1], "%d/%d", &i, &n); err != nil {
			t.Fatal(err)
		}
		selector, err := span.NewSelector(patterns, i, n)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprintf("%016x", selector.Fingerprint()); got != row[2] {
			t.Errorf("%s in partition %s has the fingerprint %s, and the page says %s", row[0], row[1], got, row[2])
		}
	}
}
