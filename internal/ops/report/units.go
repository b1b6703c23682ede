package report

import (
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/logplayer/logplayer/internal/base/words"
)

// Rate formats a number per second. A small rate is never rounded to 0, which would look like a stall.
func Rate(perSecond float64) string {
	if perSecond > 0 && perSecond < 10 {
		return fmt.Sprintf("%.1f/s", max(perSecond, 0.1))
	}
	return humanize.Commaf(math.Round(perSecond)) + "/s"
}

// Count formats a quantity with thousands separators. Do not use it for an index, which users copy into commands.
func Count(n uint64) string { return humanize.Commaf(float64(n)) }

// Usage describes how much of the limit is in use.
func (l Limit) Usage() string {
	if strings.HasSuffix(l.Name, "bytes") {
		return words.Bytes(l.Used) + " of " + words.Bytes(l.Limit)
	}
	return Count(l.Used) + " of " + Count(l.Limit)
}
