package main

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// campaigns gives each ad's campaign. It never changes, so countViews keeps no state.
type campaigns map[string]uint64

type window struct {
	campaign uint64
	start    int64 // in seconds since 1970
}

// countViews is the stage's function. It returns one add for each window that the span has views in.
func (c campaigns) countViews(s span.Span) ([]span.Mutation, error) {
	views := map[window]int64{}
	for entry := range s.Entries() {
		for m := range entry.Mutations() {
			event := m.Value() // the table has checked it
			switch kind := gjson.GetBytes(event, "event_type"); {
			case !kind.Exists() && len(event) > 0:
				return nil, shard.Reject(fmt.Errorf("mutation %d is not an event in JSON", m.Ordinal()))
			case kind.Str != "view":
				continue
			}
			if campaign, known := c[gjson.GetBytes(event, "ad_id").Str]; known {
				millis := gjson.GetBytes(event, "event_time").Float()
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

func (w window) compare(other window) int {
	return cmp.Or(cmp.Compare(w.campaign, other.campaign), cmp.Compare(w.start, other.start))
}
