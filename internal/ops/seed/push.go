package seed

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/player"
	"github.com/logplayer/logplayer/internal/log/adapt"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/span"
)

// inFlight lets a store commit some spans while the next are being made.
const inFlight = 4

// push delivers consecutive spans, and returns once the store has committed the last.
func push(ctx context.Context, conn connector.Conn, log string, spans func(send func(span.Span) error) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stream, err := conn.Deliver(ctx, log)
	if err != nil {
		return err
	}
	defer stream.Close()
	ends := make(chan span.Position, inFlight)
	answerErrs := make(chan error, 1)
	go func() {
		err := awaitAnswers(ctx, stream, ends)
		cancel(err)
		answerErrs <- err
	}()
	var number uint64
	err = spans(func(s span.Span) error {
		select {
		case ends <- s.To():
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		number++
		return stream.Send(ctx, number, s)
	})
	close(ends)
	if err != nil {
		cancel(err)
	}
	if answerErr := <-answerErrs; err == nil {
		return answerErr
	}
	return context.Cause(ctx)
}

// readAhead lets spans be made while the receiver works on earlier ones.
func readAhead(spans func(send func(span.Span) error) error) func(func(span.Span) error) error {
	return func(receive func(span.Span) error) error {
		group, failed := errgroup.WithContext(context.Background())
		queue := make(chan span.Span, inFlight)
		group.Go(func() error {
			defer close(queue)
			return spans(func(s span.Span) error {
				select {
				case queue <- s:
					return nil
				case <-failed.Done():
					return context.Cause(failed)
				}
			})
		})
		group.Go(func() error {
			for s := range queue {
				if err := receive(s); err != nil {
					return err
				}
			}
			return nil
		})
		return group.Wait()
	}
}

// awaitAnswers waits for the store's answer to each span. It receives the spans' end positions in the order of sending.
func awaitAnswers(ctx context.Context, stream connector.Stream, ends <-chan span.Position) error {
	var number, answered uint64
	var stored span.Position
	for end := range ends {
		for number++; answered < number; {
			answer, err := stream.Receive(ctx)
			if err != nil {
				return err
			} else if r := answer.Rejection; r != nil {
				return fmt.Errorf("its store rejected some of its data: %s", r.Reason)
			} else if answer.Number > 0 {
				answered, stored = answer.Number, answer.Position
			}
		}
		if answered == number && stored != end {
			return problem.Errorf("its store is not where it was sent").Fix("If another player feeds it, pause it there first")
		}
	}
	return nil
}

// CatchUp delivers the log to a target up to exactly an index.
func CatchUp(ctx context.Context, t player.Target, log txlog.Log, index uint64) error {
	conn, err := t.Store.Connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	d, err := log.Describe(ctx, 0)
	if err != nil {
		return err
	}
	at, err := conn.Position(ctx, d.Name)
	if err != nil || at.Index() >= index {
		return err
	}
	return push(ctx, conn, d.Name, func(send func(span.Span) error) error {
		for s, err := range log.Read(ctx, at, index, []span.Selector{t.Selector}) {
			if err != nil {
				return err
			}
			rest, verdict := span.Judge(s, at) // which also gives a first span the empty position
			if verdict != span.Fits {
				return fmt.Errorf("its position does not fit the log: the next span is %v", verdict)
			}
			at = rest.To()
			rest, stop := adapt.Receiver{Abilities: connector.AbilitiesOf(conn), Repairs: t.Repairs}.Span(rest)
			if stop != nil {
				return stop
			}
			if send(rest) != nil {
				break // push returns the cause
			}
		}
		return nil
	})
}
