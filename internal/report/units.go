package report

import (
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
)

// Seconds words a length of time in at most two units. The page's format.js does the same.
func Seconds(s float64) string {
	const minute, hour, day = 60, 3600, 86400
	whole := math.Floor(s)
	two := func(large, small float64, format string) string {
		return fmt.Sprintf(format, math.Floor(whole/large), math.Floor(math.Mod(whole, large)/small))
	}
	switch {
	case s <= 0:
		return "0s"
	case s < 1:
		return fmt.Sprintf("%.0fms", math.Floor(s*1000))
	case s < minute:
		return fmt.Sprintf("%.0fs", whole)
	case s < hour:
		return two(minute, 1, "%.0fm%02.0fs")
	case s < day:
		return two(hour, minute, "%.0fh%02.0fm")
	case s < 1000*day:
		return two(day, hour, "%.0fd%02.0fh")
	}
	return "years"
}

// Rate words a number per second. A trickle does not round to a standstill.
func Rate(perSecond float64) string {
	if perSecond > 0 && perSecond < 10 {
		return fmt.Sprintf("%.1f/s", max(perSecond, 0.1))
	}
	return humanize.Commaf(math.Round(perSecond)) + "/s"
}

// Count words a number of things. An index is not one: it stays bare, to be copied.
func Count(n uint64) string { return humanize.Commaf(float64(n)) }

// Bytes words a size.
func Bytes(n uint64) string { return humanize.IBytes(n) }

// Usage words how much of the limit is taken.
func (l Limit) Usage() string {
	if strings.HasSuffix(l.Name, "bytes") {
		return Bytes(l.Used) + " of " + Bytes(l.Limit)
	}
	return Count(l.Used) + " of " + Count(l.Limit)
}
