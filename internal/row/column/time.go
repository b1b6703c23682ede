package column

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // a container may have no zone files

	"github.com/logplayer/logplayer/internal/base/problem"
)

// zones has each zone that has been loaded, by name, since loading one reads a file.
var zones sync.Map

// loadZone returns the zone with an IANA name, or with a fixed offset such as +01:00.
func loadZone(name string) (*time.Location, error) {
	if strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	}
	if zone, isLoaded := zones.Load(name); isLoaded {
		return zone.(*time.Location), nil
	}
	var zone *time.Location
	if fixed, err := time.Parse("-07:00", name); err == nil {
		_, offset := fixed.Zone()
		zone = time.FixedZone(name, offset)
	} else if isPortableZone(name) {
		zone, _ = time.LoadLocation(name) // its error says no more than the one below
	}
	if zone == nil {
		return nil, fmt.Errorf("%.40q is no unit or zone", name)
	}
	stored, _ := zones.LoadOrStore(name, zone)
	return stored.(*time.Location), nil
}

// isPortableZone leaves out names such as "localtime" and "posix/CET", whose meaning depends on the machine.
func isPortableZone(name string) bool {
	return name != "" && name != "Local" && 'A' <= name[0] && name[0] <= 'Z' && !strings.Contains(name, ".") && !strings.Contains(name, "//")
}

// ErrClockChange marks a local time that its zone has twice, or not at all. The slot has a value all the same, which
// takes the offset from before the change.
var ErrClockChange = errors.New("because the clocks change")

func (v *Vector) setTime(slot int, text string) error {
	if v.Kind == Date {
		t, err := time.Parse(time.DateOnly, text)
		if err != nil {
			return fmt.Errorf(`expected a date such as "2026-01-31", not %.40q`, text)
		}
		return v.SetInteger(slot, t.Unix()/SecondsPerDay)
	}
	clock, offset := cutOffset(text)
	layout := clockLayout(clock)
	if v.Kind == Timestamp && offset != "" {
		t, err := parseWithOffset(text, clock, layout, offset)
		if err != nil {
			return v.notATimestamp(text)
		}
		return v.SetInteger(slot, t.UnixMicro())
	}
	t, err := time.Parse(layout, text)
	switch {
	case err != nil:
		return v.notATimestamp(text)
	case v.Kind == TimestampNTZ:
		return v.SetInteger(slot, t.UnixMicro())
	case v.Zone == nil:
		zoned := Type{Kind: Timestamp, Unit: v.Unit, Zone: time.UTC}
		return problem.Errorf("the timestamp %.40q has no offset, and its column has no zone", text).
			Fix("Register the column as %v, or with another zone such as Europe/Berlin", zoned)
	}
	return v.setLocal(slot, t, text)
}

func (v *Vector) notATimestamp(text string) error {
	example := "2026-01-31T09:30:00"
	if v.Kind == Timestamp {
		example += "Z"
	}
	return fmt.Errorf("expected a %v such as %q, not %.40q", v.Kind, example, text)
}

// cutOffset splits a timestamp after its time of day.
func cutOffset(text string) (clock, offset string) {
	start := len(time.DateOnly) + 1
	for start < len(text) && text[start] == ' ' { // an hour may be padded with spaces
		start++
	}
	for i := start; i < len(text); i++ {
		if c := text[i]; c < ',' || c == '-' || c > ':' {
			return text[:i], text[i:]
		}
	}
	return text, ""
}

func clockLayout(clock string) string {
	if len(clock) <= len(time.DateOnly) {
		return time.DateOnly
	}
	layout := "2006-01-02T15:04:05"
	if clock[len(time.DateOnly)] == ' ' { // as SQL writes it
		layout = time.DateTime
	}
	if len(clock) <= len("2006-01-02 15:04") {
		return strings.TrimSuffix(layout, ":05")
	}
	return layout
}

// parseWithOffset takes no abbreviation but UTC and GMT, since one such as CST stands for several zones.
func parseWithOffset(text, clock, layout, offset string) (time.Time, error) {
	if layout == "2006-01-02T15:04:05" && (offset == "Z" || len(offset) == len("+01:00") && offset[3] == ':') {
		return time.Parse(time.RFC3339, text) // for which the library has a fast path
	}
	t, err := time.Parse(layout, clock)
	offset = strings.TrimPrefix(offset, " ")
	if err != nil || offset == "UTC" || offset == "GMT" {
		return t, err
	}
	layout = "Z07:00"
	switch len(offset) {
	case len("+01"):
		layout = "Z07"
	case len("+0100"):
		layout = "Z0700"
	}
	midnight, err := time.Parse(layout, offset)
	_, seconds := midnight.Zone()
	return t.Add(-time.Duration(seconds) * time.Second), err
}

// setLocal stores the instant at which the clocks of the column's zone show a time.
func (v *Vector) setLocal(slot int, shown time.Time, text string) error {
	offsetAt := func(t time.Time) time.Duration {
		_, seconds := t.In(v.Zone).Zone()
		return time.Duration(seconds) * time.Second
	}
	// No offset is as much as a day, so these two lie on either side of any change that matters.
	before, after := offsetAt(shown.Add(-24*time.Hour)), offsetAt(shown.Add(24*time.Hour))
	fitsBefore, fitsAfter := offsetAt(shown.Add(-before)) == before, offsetAt(shown.Add(-after)) == after
	offset := before
	if fitsAfter && !fitsBefore {
		offset = after
	}
	err := v.SetInteger(slot, shown.Add(-offset).UnixMicro())
	if err != nil || before == after || fitsBefore != fitsAfter {
		return err
	}
	occurs := "does not occur"
	if fitsBefore {
		occurs = "occurs twice"
	}
	return problem.Errorf("%.40q %s in %v, %w", text, occurs, v.Zone, ErrClockChange).Fix("Send it with its offset")
}
