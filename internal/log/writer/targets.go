package writer

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

const (
	// targetPrefix and a place make the key of the note that has the progress of a connector.AtLeastOnce.
	targetPrefix = "target/"
	targetFormat = 1
)

// TargetNames has the name of each connector.AtLeastOnce in a config, by its place.
type TargetNames map[string]string

// targets is the progress of all such targets that the log knows, by place, as of the latest append.
type targets struct {
	mu      sync.Mutex
	byPlace map[string]*target // nil until it is first needed
}

type target struct {
	name string // "" once another place has taken it
	// progress may be ahead of noted, but only by indexes that hold no entry.
	progress, noted connector.TargetProgress
}

// A targetNote is a target as it is stored.
type targetNote struct {
	Format      int    `json:"format"`
	Name        string `json:"name"`
	Position    []byte `json:"position"`
	Partial     []byte `json:"partial,omitempty"`
	NextOrdinal int    `json:"next_ordinal,omitempty"`
}

func (t *target) note(place string) wal.Note {
	n := targetNote{Format: targetFormat, Name: t.name, Position: t.noted.Position.Bytes(), NextOrdinal: t.noted.NextOrdinal}
	if !t.noted.Partial.IsEmpty() {
		n.Partial = t.noted.Partial.Bytes()
	}
	value, _ := json.Marshal(n) // texts and numbers always encode
	return wal.Note{Key: targetPrefix + place, Value: value}
}

func parseTarget(value []byte) (*target, error) {
	var n targetNote
	if err := json.Unmarshal(value, &n); n.Format != targetFormat {
		return nil, fmt.Errorf("it has format %d, and this release reads format %d", n.Format, targetFormat)
	} else if err != nil {
		return nil, err
	}
	position, positionErr := span.ParsePosition(n.Position)
	partial, partialErr := span.ParsePosition(n.Partial)
	progress := connector.TargetProgress{Position: position, Partial: partial, NextOrdinal: n.NextOrdinal}
	return &target{n.Name, progress, progress}, errors.Join(positionErr, partialErr)
}

// changeTargets calls change with the targets, and returns once the notes that it returns are durable.
func (w *Writer) changeTargets(change func(map[string]*target) ([]wal.Note, error)) error {
	var ticket wal.Ticket
	var notes []wal.Note
	w.targets.mu.Lock()
	err := w.loadTargets()
	if err == nil {
		notes, err = change(w.targets.byPlace)
	}
	if err == nil && notes != nil {
		ticket, err = w.note(notes...)
	}
	w.targets.mu.Unlock()
	if err != nil || notes == nil {
		return err
	}
	return w.log.Sync(ticket)
}

// loadTargets needs the targets' mu. It fails once the log has, so that nothing is sent whose answer could not be noted.
func (w *Writer) loadTargets() error {
	if err := w.log.Info().Failure; err != nil || w.targets.byPlace != nil {
		return err
	}
	byPlace := map[string]*target{}
	for key, value := range w.log.Notes() {
		if place, ok := strings.CutPrefix(key, targetPrefix); ok {
			t, err := parseTarget(value)
			if err != nil {
				return fmt.Errorf("the log's note %q: %w", key, err)
			}
			byPlace[place] = t
		}
	}
	w.targets.byPlace = byPlace
	return nil
}

// findTarget returns the place under which the log has the progress of a config's place, or "".
func findTarget(known map[string]*target, place string, names TargetNames) string {
	if known[place] != nil {
		return place
	}
	for former, t := range known {
		if t.name == names[place] && names[former] == "" {
			return former
		}
	}
	return ""
}

// TargetProgress returns the progress with which the target at one of the config's places would go on. It changes nothing.
func (w *Writer) TargetProgress(place string, names TargetNames) (progress connector.TargetProgress, err error) {
	err = w.changeTargets(func(known map[string]*target) ([]wal.Note, error) {
		if t := known[findTarget(known, place, names)]; t != nil {
			progress = t.progress
		}
		return nil, nil
	})
	return progress, err
}

// ClaimTarget is TargetProgress for the daemon that feeds the target. It files the progress under the target's present
// place and name, and reports whether it was under another place.
func (w *Writer) ClaimTarget(place string, names TargetNames) (progress connector.TargetProgress, moved bool, err error) {
	err = w.changeTargets(func(known map[string]*target) (notes []wal.Note, _ error) {
		former := findTarget(known, place, names)
		t := known[former]
		if t == nil {
			t = new(target)
		}
		progress, moved = t.progress, former != "" && former != place
		if former == place && t.name == names[place] {
			return nil, nil
		}
		if moved {
			delete(known, former)
			notes = append(notes, wal.Note{Key: targetPrefix + former})
		}
		for otherPlace, other := range known {
			if other.name == names[place] {
				other.name = ""
				notes = append(notes, other.note(otherPlace))
			}
		}
		t.name, known[place] = names[place], t
		return append(notes, t.note(place)), nil
	})
	return progress, moved, err
}

// SetTargetProgress is connector.ProgressKeeper's Save, for a place that has been claimed.
func (w *Writer) SetTargetProgress(place string, from, to connector.TargetProgress) error {
	return w.changeTargets(func(known map[string]*target) ([]wal.Note, error) {
		t := known[place]
		if t == nil || t.progress != from {
			return nil, connector.ErrMoved
		}
		t.progress = to
		if w.passesOnlyNotes(t.noted, to) {
			return nil, nil
		}
		t.noted = to
		return []wal.Note{t.note(place)}, nil
	})
}

// A sparseStorage gives indexes to notes too.
type sparseStorage interface {
	// LastEntry returns the index of the last entry, or a higher one.
	LastEntry() uint64
}

// passesOnlyNotes reports whether a step forward passes no entry. Such a step must not be noted: its note would take
// the next index, which the target would then pass, and so on for ever.
func (w *Writer) passesOnlyNotes(from, to connector.TargetProgress) bool {
	storage, isSparse := w.log.(sparseStorage)
	a, b := from.Position, to.Position
	sameLog := a.IsEmpty() || a.LogID() == b.LogID() && a.Selector() == b.Selector()
	return isSparse && sameLog && b.LogID() != connector.SeedingID && to.Partial.IsEmpty() && storage.LastEntry() <= a.Index() && a.Index() < b.Index()
}

// ForgetTarget removes the progress that is filed under a name, unless its place is still in the config.
func (w *Writer) ForgetTarget(name string, names TargetNames) error {
	return w.changeTargets(func(known map[string]*target) (notes []wal.Note, _ error) {
		for place, t := range known {
			if t.name == name && names[place] == "" {
				delete(known, place)
				notes = append(notes, wal.Note{Key: targetPrefix + place})
			}
		}
		return notes, nil
	})
}
