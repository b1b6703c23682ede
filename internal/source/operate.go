package source

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
)

// MustStartOver reports whether the source cannot go on from its checkpoint.
func (r *Runner) MustStartOver() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, isBreak := errors.AsType[connector.Break](r.status.failure)
	return isBreak || r.storedHalt(r.store.state()) != nil
}

// TableNamesOf returns the names that tables have in the log, as a user has typed them. None means all.
func (r *Runner) TableNamesOf(typed []string) (names []string, err error) {
	var known []string
	r.mu.Lock()
	for _, t := range r.tables() {
		known = append(known, t.Name)
	}
	r.mu.Unlock()
	if len(typed) == 0 {
		return known, nil
	}
	for _, name := range typed {
		if namer, ok := r.Source.(connector.Namer); ok {
			name, err = namer.TableName(name)
			if err != nil {
				return nil, err
			}
		}
		if !slices.Contains(known, name) {
			return nil, problem.Errorf("source %s has no table %s", r.Name, name).Fix("To list them: logplayer status")
		}
		names = append(names, name)
	}
	return names, nil
}

// Recopy has tables copied again.
func (r *Runner) Recopy(tables []string) error {
	return r.whileStopped(func(e *edit) {
		for _, name := range tables {
			t, exists := r.store.table(name)
			if exists {
				t.Asked, t.Copy = true, nil
				e.tables[name] = t
			}
		}
	})
}

// StartOverEffect says what StartOver does.
func (c Config) StartOverEffect() string {
	if records, ok := c.Source.(connector.RecordSource); ok {
		return fmt.Sprintf("source %s starts over at %v: %s", c.Name, c.Source, records.StartOverEffect())
	}
	return fmt.Sprintf("source %s starts over at %v: it replaces %s, and copies every table again, so targets lose the rows that are not there. "+
		"Changes since its last entry never arrive one by one, nor do the messages of any outbox", c.Name, c.Source, c.objects())
}

// StartOver has the source forget its checkpoint, and copy every table.
func (r *Runner) StartOver() error {
	return r.whileStopped(func(e *edit) { e.restart(connector.Creating) })
}

func (r *Runner) whileStopped(change func(*edit)) error {
	r.Stop()
	defer r.Start()
	return r.store.write(change)
}

// objects names what the source keeps in order to follow its database.
func (c Config) objects() string {
	if dropper, ok := c.Source.(connector.Dropper); ok {
		return dropper.Objects()
	}
	return "its checkpoint"
}

// DropEffect says what Drop does.
func (c Config) DropEffect() string {
	return fmt.Sprintf("source %s gives up %s, and follows %v no more. Targets keep their data", c.Name, c.objects(), c.Source)
}

// DropObjects removes what a source that is not running keeps in its database.
func (c Config) DropObjects(ctx context.Context) error {
	if dropper, ok := c.Source.(connector.Dropper); ok {
		return dropper.Drop(ctx)
	}
	return nil
}

// Drop removes what the source keeps in its database. It then stays still until it starts over.
func (r *Runner) Drop(ctx context.Context) error {
	r.Stop()
	defer r.Start()
	if err := r.DropObjects(ctx); err != nil {
		return err
	}
	return r.store.write(func(e *edit) { e.restart(connector.Dropped) })
}
