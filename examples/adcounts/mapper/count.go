package main

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/goccy/go-json"

	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// campaigns gives each ad's campaign. It never changes, so countViews keeps no state.
type campaigns map[string]uint64

type event struct {
	Ad   string      `json:"ad_id"`
	Type string      `json:"event_type"`
	Time json.Number `json:"event_time"` // in milliseconds since 1970
}

type window struct {
	campaign uint64
	start    int64 // in seconds since 1970
}

// countViews is the stage's function. It returns one add for each window that the span has views in.
func (c campaigns) countViews(s span.Span) ([]span.Mutation, error) {
	views := map[window]int64{}
	var e event
	for entry := range s.Entries() {
		for m := range entry.Mutations() {
			if !mayBeView(m.Value()) {
				continue
			}
			e = event{}
			if err := json.Unmarshal(m.Value(), &e); err != nil {
				return nil, shard.Reject(fmt.Errorf("mutation %d is not an event: %w", m.Ordinal(), err))
			}
			if campaign, known := c[e.Ad]; known && e.Type == "view" {
				millis, _ := e.Time.Float64() // the table has checked it
				views[window{campaign, int64(math.Floor(millis/10_000)) * 10}]++
			}
		}
	}
	var adds []span.Mutation
	for _, w := range slices.SortedFunc(maps.Keys(views), window.compare) {
		key := fmt.Appendf(nil, "%d/%d", w.campaign, w.start)
		adds = append(adds, span.Add("views", key, views[w]).InPartition(w.campaign))
	}
	return adds, nil
}

// mayBeView spares most other events their parsing. An escape could spell the word.
func mayBeView(event []byte) bool {
	return bytes.Contains(event, []byte("view")) || bytes.IndexByte(event, '\\') >= 0
}

func (w window) compare(other window) int {
	return cmp.Or(cmp.Compare(w.campaign, other.campaign), cmp.Compare(w.start, other.start))
}
