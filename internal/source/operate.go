package source

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/logplayer/logplayer/internal/pg"
)

// ErrClosed ends a wait for a source that has been replaced or removed.
var ErrClosed = errors.New("the source has left the config or changed")

// Close stops the source for good.
func (s *Source) Close() {
	s.Stop()
	s.post(func(b *board) { b.closed = true })
}

// MustStartOver tells whether the source can go on only from a new slot.
func (s *Source) MustStartOver() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	h, halted := errors.AsType[halt](s.board.failure)
	return halted && h.lost || s.standingHalt(s.book.read()) != nil
}

// Resolve returns the names that tables have in the log. None means all.
func (c *Config) Resolve(tables []string) (names []string, err error) {
	for _, text := range tables {
		name, err := pg.ParseName(text)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(c.Tables, func(t Table) bool { return t.Name == name }) {
			return nil, fmt.Errorf("source %s has no table %v. To list them: logplayer status", c.Name, name)
		}
		names = append(names, name.String())
	}
	if len(tables) == 0 {
		return c.TableNames(), nil
	}
	return names, nil
}

// Recopy has tables copied again.
func (s *Source) Recopy(tables []string) error {
	return s.edit(func(e *edit) {
		for _, name := range tables {
			e.drop(name)
		}
	})
}

// StartOver has the source make a new slot, in place of any with its name, and copy every table.
func (s *Source) StartOver() error {
	return s.edit(func(e *edit) { e.restart(creating) })
}

func (s *Source) edit(change func(*edit)) error {
	s.Stop()
	defer s.Start()
	return s.book.write(change)
}

// Drop removes the slot and the publication. The source then stays still until it starts over.
func (s *Source) Drop(ctx context.Context) error {
	s.Stop()
	defer s.Start()
	if err := s.Config.Drop(ctx); err != nil {
		return err
	}
	return s.book.write(func(e *edit) { e.restart(dropped) })
}

// DropEffect says what Drop does.
func (c *Config) DropEffect() string {
	return fmt.Sprintf("the slot and the publication %s go from %v, and source %s follows it no more. Targets keep their data", c.Slot, c.URL, c.Name)
}

// Drop removes the slot and the publication of a source that is not running.
func (c *Config) Drop(ctx context.Context) error {
	conn, err := connect(ctx, c.URL)
	if err != nil {
		return pg.Plain(err)
	}
	defer conn.close()
	if err := conn.dropSlot(ctx, c.Slot); err != nil {
		return fmt.Errorf("cannot drop the slot %s: %w", c.Slot, pg.Plain(err))
	}
	if err := conn.exec(ctx, "DROP PUBLICATION IF EXISTS "+pg.Quote(c.Slot)); err != nil {
		return fmt.Errorf("the slot is gone, but the publication %s cannot be dropped: %w", c.Slot, pg.Plain(err))
	}
	return nil
}
