package report

import (
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/logplayer/logplayer/internal/base/words"
)

// Rate words a number per second. A trickle does not round to a standstill.
func Rate(perSecond float64) string {
	if perSecond > 0 && perSecond < 10 {
		return fmt.Sprintf("%.1f/s", max(perSecond, 0.1))
	}
	return humanize.Commaf(math.Round(perSecond)) + "/s"
}

// Count words a number of things. An index is not one: it stays bare, to be copied.
func Count(n uint64) string { return humanize.Commaf(float64(n)) }

// Usage words how much of the limit is taken.
func (l Limit) Usage() string {
	if strings.HasSuffix(l.Name, "bytes") {
		return words.Bytes(l.Used) + " of " + words.Bytes(l.Limit)
	}
	return Count(l.Used) + " of " + Count(l.Limit)
}
