// Package notify lets goroutines wait for a condition, with a context.
package notify

import (
	"context"
	"sync"
)

// A Cond is like sync.Cond, but its waits end with their context. The zero Cond is ready. All of
// its users must hold one and the same lock.
type Cond struct {
	changed chan struct{} // nil while nobody waits
}

// Broadcast wakes every waiter. It costs nothing if there is none.
func (c *Cond) Broadcast() {
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}

// Wait returns once ready does, or with the cause that ended ctx. It calls ready with the lock
// held, and holds the lock on return.
func (c *Cond) Wait(ctx context.Context, lock sync.Locker, ready func() bool) error {
	for !ready() {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if c.changed == nil {
			c.changed = make(chan struct{})
		}
		changed := c.changed
		lock.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		lock.Lock()
	}
	return nil
}

// A Bell wakes one goroutine. Rings that come while it is busy count as one.
type Bell chan struct{}

// NewBell returns a bell that has not rung.
func NewBell() Bell { return make(Bell, 1) }

// Ring never blocks.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// Wait returns once the bell has rung, or with the cause that ended ctx.
func (b Bell) Wait(ctx context.Context) error {
	select {
	case <-b:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
