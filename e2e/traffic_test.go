//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/net/secure"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

// traffic adds 1 to each of some keys in every transaction, so each must end at their number.
type traffic struct {
	load     *client.Producer
	stopLoad func()
	sent     int
}

const countedKeys = 12

func (s *site) producer() *client.Producer {
	opts := client.Options{ReconnectFor: 5 * time.Minute}
	if s.ca != "" {
		opts.TLS = check.Must(secure.TLS{CA: s.ca}.Load(slog.Default())).Client()
	}
	c := check.Must(client.New(s.services["logplayer"].Addr, opts))
	s.t.Cleanup(func() { c.Close() })
	return check.Must(c.Producer(s.t.Context(), client.ProducerOptions{}))
}

func (s *site) startLoad() {
	var adds []span.Mutation
	for key := range countedKeys {
		adds = append(adds, span.Add("counts", fmt.Append(nil, key), 1))
	}
	load := s.producer()
	ctx, cancel := context.WithCancel(s.t.Context())
	var wg sync.WaitGroup
	wg.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
			if _, err := load.Append(ctx, adds...); err == nil { // closing returns a failure too
				s.sent++
			}
		}
	})
	s.load, s.stopLoad = load, func() {
		cancel()
		wg.Wait()
		check.OK(s.t, load.Close(s.t.Context()))
	}
	s.advance()
}

// advance waits until more of the load has been acknowledged.
func (s *site) advance() {
	before := s.load.Progress().Number
	check.Eventually(s.t, time.Minute, "an acknowledgement", func() bool { return s.load.Progress().Number > before+2 })
}

// append appends a transaction for each mutation, and returns the index of the last.
func (s *site) append(mutations ...span.Mutation) uint64 {
	p := s.producer()
	for _, m := range mutations {
		check.Must(p.Append(s.t.Context(), m))
	}
	check.OK(s.t, p.Close(s.t.Context()))
	return p.Progress().Index
}

func (s *site) bulk(size int) {
	var puts []span.Mutation
	for i := range size >> 15 {
		puts = append(puts, span.Put("bulk", fmt.Append(nil, i), bytes.Repeat([]byte("1"), 1<<15)))
	}
	s.append(puts...)
}

// checkCounts stops the load. If entries were given up, that was while there was none.
func (s *site) checkCounts() {
	s.advance()
	s.stopLoad()
	s.must("logplayer wait --timeout 1m && logplayer verify --allow-unchecked")
	got, want := map[string][]string{}, map[string][]string{}
	for key := range countedKeys {
		want[fmt.Sprint(key)] = []string{fmt.Sprint(s.sent)}
	}
	for _, name := range s.shards {
		for line := range strings.Lines(s.must("logplayer dump --target " + name)) {
			var r record
			check.OK(s.t, json.Unmarshal([]byte(line), &r))
			if r.Table == "counts" {
				got[r.Key] = append(got[r.Key], string(r.Value))
			}
		}
	}
	check.Equal(s.t, got, want)
}
