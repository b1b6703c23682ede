package words

import (
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
)

// Seconds formats a length of time in at most two units. The page's format.js does the same.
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

// Bytes formats a size.
func Bytes(n uint64) string { return humanize.IBytes(n) }
