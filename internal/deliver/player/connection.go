package player

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/health"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/pace"
	"github.com/logplayer/logplayer/internal/log/adapt"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/targetqueue"
)

// A connection is a feed's link to its store. It is a health.Connection.
type connection struct {
	*feed
	conn      connector.Conn
	window    *pace.Window // under mu
	wasPaused bool         // the feed was paused when it connected, so this connection sends nothing
}

func (f *feed) connect(ctx context.Context) (health.Connection, error) {
	conn, err := f.store.Connect()
	if err != nil {
		return nil, err
	}
	c := connection{f, conn, pace.New(), f.target().Paused}
	pos, err := conn.Position(ctx, f.run.logName)
	if err == nil {
		err = f.check(ctx, pos)
	}
	if found := f.run.opts.Found; err == nil && found != nil {
		err = found(f.name, pos)
	}
	if err != nil {
		c.Close(err)
		return nil, err
	}
	f.change(func(q *targetqueue.Queue) {
		q.Resume(pos)
		if c.wasPaused {
			q.Suspend()
		}
		c.resizeWindow()
		f.checked, f.current = true, true
	})
	return c, nil
}

// check compares a position that was just read with the log as it is now.
func (f *feed) check(ctx context.Context, pos span.Position) error {
	log, err := f.run.describe(ctx, pos.Index())
	if err != nil {
		return fmt.Errorf("cannot check its position against the log: %w", err)
	}
	mismatch := log.Check(pos, f.selector.Fingerprint())
	if mismatch == nil {
		return nil
	}
	f.forgetPosition()
	if marker, ok := connector.Ability[connector.Marker](f.store); ok {
		if err := marker.ExplainMark(pos, log.Name, f.name); err != nil {
			return problem.Halt(err)
		}
	}
	return problem.Halt(withRemedy(mismatch, f.name, log))
}

func (c connection) Close(cause error) {
	_ = c.conn.Close() // nothing can be done about a failure to close
	_, rejected := errors.AsType[rejection](cause)
	c.change(func(q *targetqueue.Queue) {
		q.Suspend()
		c.current = c.current && rejected
	})
}

func (c connection) Pending() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	queue := c.queue.Status()
	return queue.Pending && !c.wasPaused && (!c.throttled || !queue.Drained)
}

func (c connection) Deliver(ctx context.Context, progressed func()) error {
	if c.wasPaused {
		<-ctx.Done()
		return context.Cause(ctx)
	}
	group, ctx := errgroup.WithContext(ctx)
	stream, err := c.conn.Deliver(ctx, c.run.logName)
	if err != nil {
		return err
	}
	defer stream.Close()
	group.Go(func() error { return c.recover(ctx) })
	group.Go(func() error { return c.send(ctx, stream) })
	group.Go(func() error { return c.receive(ctx, stream, progressed) })
	return group.Wait()
}

func (c connection) recover(ctx context.Context) error {
	err := c.run.recovery.Run(ctx, c.selector, c.feed)
	if status.Code(err) != codes.DataLoss {
		return err
	}
	// The log does not know which target was reading, so its remedy has NAME in place of that.
	err = errors.New(strings.Replace(err.Error(), "target seek NAME", "target seek "+words.Arg(c.name), 1))
	// The entries before the damage are delivered first. Otherwise every try would make some progress, and hide the halt.
	c.mu.Lock()
	defer c.mu.Unlock()
	return cmp.Or[error](c.moved.Wait(ctx, &c.mu, func() bool { return c.queue.Status().Drained }), problem.Halt(err))
}

func (c connection) send(ctx context.Context, stream connector.Stream) error {
	receiver := adapt.Receiver{Abilities: connector.AbilitiesOf(c.conn), Repairs: c.target().Repairs}
	for {
		var number uint64
		var s span.Span
		err := c.await(ctx, c.sendable, func() (ok bool) {
			number, s, ok = c.queue.Next()
			if ok {
				c.window.Sent(number, s.Size(), time.Now())
				c.counters.sent.Add(uint64(s.Size()))
				c.changed()
			}
			return ok
		})
		if err != nil {
			return err
		}
		s, stop := receiver.Span(s)
		if stop != nil {
			return c.sendLast(ctx, stream, number, s, stop)
		}
		if err := stream.Send(ctx, number, s); err != nil {
			return err
		}
	}
}

// sendLast delivers what comes before an entry that the store cannot take, and then halts at that.
func (c connection) sendLast(ctx context.Context, stream connector.Stream, number uint64, s span.Span, stop *adapt.Obstacle) error {
	if s.From() != s.To() {
		if err := stream.Send(ctx, number, s); err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.moved.Wait(ctx, &c.mu, func() bool { return c.queue.Status().Stored.Index() >= s.To().Index() }); err != nil {
		return err
	}
	remedy := "Rebuild it from the source"
	if stop.Prevention != "" {
		remedy = stop.Prevention + ", and then"
	}
	return rejected(c.name, &connector.Rejection{Index: stop.Index, Reason: stop.Cause, Remedy: remedy + ": logplayer target reseed " + connector.TargetName})
}

func (c connection) receive(ctx context.Context, stream connector.Stream, progressed func()) error {
	for {
		answer, err := stream.Receive(ctx)
		if err != nil {
			return err
		}
		if answer.WantsMarker {
			c.sendMarker()
		}
		switch {
		case answer.Rejection != nil:
			return c.haltOn(ctx, answer)
		case answer.Number != 0:
			if err := c.acceptPosition(ctx, answer.Number, answer.Position); err != nil {
				return err
			}
			progressed()
		}
	}
}

func (c connection) haltOn(ctx context.Context, answer connector.Answer) error {
	if err := c.acceptPosition(ctx, 0, answer.Position); err != nil {
		return err
	}
	return rejected(c.name, answer.Rejection)
}

// acceptPosition gives the queue a position that the store has answered with. One that the queue did not expect is
// first checked against the log.
func (c connection) acceptPosition(ctx context.Context, number uint64, pos span.Position) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.queue.IsOnLog(pos) {
		c.mu.Unlock()
		err := c.check(ctx, pos)
		c.mu.Lock()
		if halt, ok := errors.AsType[*problem.Problem](err); ok && halt.Halts {
			return halt.Cause // the answer may be old, so a fresh connection decides whether to halt
		} else if err != nil {
			return err
		}
	}
	defer c.changed()
	c.window.Answered(number, time.Now())
	c.resizeWindow()
	return c.queue.Answer(number, pos)
}

// resizeWindow gives the queue the window's present size. It needs mu.
func (c connection) resizeWindow() {
	bytes := c.window.Bytes()
	if isPaced(c.store) { // its answers take as long as its interval, whatever the window
		bytes = pace.MaxWindow
	}
	c.queue.SetWindow(cmp.Or(c.run.opts.Queue.Window, bytes))
}

func (c connection) Probe(ctx context.Context) (moved bool, err error) {
	before, _ := c.stored()
	pos, err := c.conn.Position(ctx, c.run.logName)
	switch {
	case err != nil || pos == before:
		return false, err
	case pos.Index() < before.Index():
		return false, fmt.Errorf("its position went back from index %d to %d, as after a restore", before.Index(), pos.Index())
	}
	return true, c.acceptPosition(ctx, 0, pos)
}
