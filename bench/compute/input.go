package compute

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/logplayer/logplayer/span"
)

// An input is the generator's. Events are sent round and round, with new times.
type input struct {
	adsFile string
	events  []event
}

type event struct {
	ad []byte
	// head is the JSON up to the time, which is its last field.
	head     []byte
	campaign int
	isView   bool
}

// views are counts under the reducers' keys.
type views map[string]int

func generate(ctx context.Context, dir string) (in input, err error) {
	program := filepath.Join(dir, "generate")
	ads, err := output(exec.CommandContext(ctx, program, "--ads"))
	if err != nil {
		return in, err
	}
	campaigns := map[string]int{}
	for _, line := range strings.Fields(string(ads)) {
		ad, campaign, _ := strings.Cut(line, ",")
		campaigns[ad], err = strconv.Atoi(campaign)
		if err != nil {
			return in, err
		}
	}
	lines, err := output(exec.CommandContext(ctx, program))
	if err != nil {
		return in, err
	}
	for line := range bytes.Lines(lines) {
		var e struct {
			Ad   string `json:"ad_id"`
			Type string `json:"event_type"`
		}
		if err := json.Unmarshal(line, &e); err != nil {
			return in, err
		}
		head := line[:bytes.LastIndexByte(line, ':')+1]
		in.events = append(in.events, event{[]byte(e.Ad), head, campaigns[e.Ad], e.Type == "view"})
	}
	in.adsFile = filepath.Join(dir, "ads.csv")
	return in, os.WriteFile(in.adsFile, ads, 0o600)
}

// A script makes one turn's transactions, and counts their views with a plain loop.
type script struct {
	input
	// at is the time of the next transaction's events, in milliseconds since 1970.
	at      int64
	next    int
	windows map[[2]int64]int // by campaign and start

	values    []byte
	mutations []span.Mutation
}

func (in input) script() *script {
	return &script{input: in, at: 1_800_000_000_000, windows: map[[2]int64]int{}}
}

// transaction returns the next n events, which last until the next call.
func (s *script) transaction(n int) []span.Mutation {
	s.values, s.mutations = s.values[:0], s.mutations[:0]
	tail := fmt.Appendf(nil, "%d}", s.at)
	for range n {
		e, from := &s.events[s.next%len(s.events)], len(s.values)
		s.next++
		s.values = append(append(s.values, e.head...), tail...)
		s.mutations = append(s.mutations, span.Put("events", e.ad, s.values[from:]))
		if e.isView {
			s.windows[[2]int64{int64(e.campaign), s.at / 10_000 * 10}]++
		}
	}
	s.at += gap.Milliseconds()
	return s.mutations
}

// check fails unless a system has the plain loop's counts.
func (s *script) check(got views) error {
	for w, want := range s.windows {
		if key := fmt.Sprintf("%d/%d", w[0], w[1]); got[key] != want {
			return fmt.Errorf("the window %s has %d views: expected %d", key, got[key], want)
		}
	}
	if len(got) != len(s.windows) {
		return fmt.Errorf("there are %d windows: expected %d", len(got), len(s.windows))
	}
	return nil
}
