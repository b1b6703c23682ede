package delta

import (
	"math"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/parquetfile"
)

const (
	// maxIndexed limits how many fields have statistics, since every add action and checkpoint repeats them.
	maxIndexed = 100
	// prefixRunes is how much of a string a bound keeps.
	prefixRunes = 32
	// Some engines read a decimal's bounds as floats, which are exact up to this many digits.
	exactDigits = 15
)

type tree = map[string]any

// statistics returns a file's stats. A bound may be loose or missing, but is never wrong.
func statistics(f parquetfile.File) string {
	low, high, nulls := tree{}, tree{}, tree{}
	for _, e := range f.Stats[:min(len(f.Stats), maxIndexed)] {
		setPath(nulls, e.Path, f.Rows-e.Values)
		if least, most := bounds(e); least != nil && most != nil {
			setPath(low, e.Path, least)
			setPath(high, e.Path, most)
		}
	}
	return string(mustMarshal(tree{"numRecords": f.Rows, "minValues": low, "maxValues": high, "nullCount": nulls}))
}

// alteredStatistics returns a file's stats after some changes, or none if they cannot be read.
func alteredStatistics(text string, changes []parquetfile.Change) string {
	var stats struct {
		Rows  *int64                    `json:"numRecords,omitzero"`
		Tight *bool                     `json:"tightBounds,omitzero"`
		Min   map[string]jsontext.Value `json:"minValues"`
		Max   map[string]jsontext.Value `json:"maxValues"`
		Nulls map[string]jsontext.Value `json:"nullCount"`
	}
	if json.Unmarshal([]byte(text), &stats) != nil {
		return ""
	}
	for _, c := range changes {
		switch {
		case !c.Widens():
			for _, byName := range []map[string]jsontext.Value{stats.Min, stats.Max, stats.Nulls} {
				if value, found := byName[c.From.Name]; found {
					byName[c.To.Name] = value
					delete(byName, c.From.Name)
				}
			}
		case c.To.Kind > column.Long && c.To.Kind != c.From.Kind: // its bounds might be read as other values
			delete(stats.Min, c.From.Name)
			delete(stats.Max, c.From.Name)
		}
	}
	return string(mustMarshal(stats))
}

func setPath(t tree, path []string, value any) {
	for _, name := range path[:len(path)-1] {
		if t[name] == nil {
			t[name] = tree{}
		}
		t = t[name].(tree)
	}
	t[path[len(path)-1]] = value
}

func bounds(e parquetfile.ColumnStats) (least, most any) {
	switch low := e.Min.(type) {
	case int64:
		return integerBounds(e.Kind, low, e.Max.(int64))
	case float64:
		if high := e.Max.(float64); finite(low) && finite(high) {
			return signedZero(low, -1), signedZero(high, 1)
		}
	case []byte:
		switch e.Kind {
		case column.String:
			return prefix(string(low)), upperBound(string(e.Max.([]byte)))
		case column.Decimal:
			return decimalBound(low, e.Scale), decimalBound(e.Max.([]byte), e.Scale)
		}
	}
	return nil, nil
}

func finite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }

// signedZero writes a zero as -0 in a lower bound, because some engines sort -0 before 0.
func signedZero(f, sign float64) any {
	if f == 0 && sign < 0 {
		return jsontext.Value("-0.0")
	} else if f == 0 {
		return 0
	}
	return f
}

func integerBounds(kind column.Kind, low, high int64) (least, most any) {
	switch kind {
	case column.Boolean:
		return low != 0, high != 0
	case column.Date:
		day := func(n int64) string { return time.Unix(n*column.SecondsPerDay, 0).UTC().Format(time.DateOnly) }
		return day(low), day(high)
	case column.Timestamp, column.TimestampNTZ:
		// Bounds are in milliseconds, and not every engine allows for that, so they are rounded outwards.
		layout := map[column.Kind]string{column.Timestamp: "2006-01-02T15:04:05.000Z", column.TimestampNTZ: "2006-01-02T15:04:05.000"}[kind]
		if last := time.UnixMicro(high + 999).UTC(); last.Unix() <= column.MaxSeconds {
			return time.UnixMicro(low).UTC().Format(layout), last.Format(layout)
		}
		return nil, nil
	}
	return low, high
}

func decimalBound(value []byte, scale int) any {
	text := column.FormatDecimal(value, scale)
	if len(strings.TrimLeft(strings.Replace(text, ".", "", 1), "-0")) > exactDigits {
		return nil
	}
	return jsontext.Value(text)
}

func prefix(s string) string {
	count := 0
	for i := range s {
		count++
		if count > prefixRunes {
			return s[:i]
		}
	}
	return s
}

// upperBound returns a short string that sorts at or after s, or nil if there is none.
func upperBound(s string) any {
	runes := []rune(prefix(s))
	if len(string(runes)) == len(s) {
		return s
	}
	for i := len(runes) - 1; i >= 0; i-- {
		if next := runes[i] + 1; utf8.ValidRune(next) {
			return string(append(runes[:i], next))
		}
	}
	return nil
}

// withWideBounds returns a file's stats as they must be once it has a deletion vector.
func withWideBounds(text string, rows int) string {
	var stats map[string]jsontext.Value
	if json.Unmarshal([]byte(text), &stats) != nil || stats == nil {
		stats = map[string]jsontext.Value{}
	}
	stats["numRecords"], stats["tightBounds"] = mustMarshal(rows), mustMarshal(false)
	return string(mustMarshal(stats))
}

// rows returns the number of a file's rows that are not deleted, or 0 if a is nil or its statistics do not say.
func (a *add) rows() int64 {
	if a == nil {
		return 0
	}
	return a.countStored() - a.Deleted.Rows()
}

func (a *add) countStored() int64 {
	var stats struct {
		Rows int64 `json:"numRecords"`
	}
	// Skipping the check for duplicate names makes this faster.
	if a.storedRows > 0 || json.Unmarshal([]byte(a.Stats), &stats, jsontext.AllowDuplicateNames(true)) != nil {
		return a.storedRows
	}
	return stats.Rows
}

// logStats are a file's statistics for the column _log.
type logStats struct {
	Min   ofLog[string] `json:"minValues"`
	Max   ofLog[string] `json:"maxValues"`
	Nulls ofLog[*int64] `json:"nullCount"`
}

type ofLog[T any] struct {
	Log T `json:"_log"`
}

// logStatsOf returns empty statistics if they cannot be read, since they are optional.
func logStatsOf(a *add) (stats logStats) {
	if json.Unmarshal([]byte(a.Stats), &stats) != nil {
		return logStats{}
	}
	return stats
}
