package shardcheck

import (
	"context"
	"fmt"

	"github.com/logplayer/logplayer/internal/connector"
	grpctarget "github.com/logplayer/logplayer/internal/target/grpc"
	"github.com/logplayer/logplayer/internal/testkit/scratchlog"
	"github.com/logplayer/logplayer/span"
)

// A player is one Deliver stream on a connection of its own, made by the real player's code.
type player struct {
	conn           connector.Conn
	stream         connector.Stream
	sent, answered uint64
}

// A brokenStream is an end of the stream, as opposed to a wrong answer on it.
type brokenStream struct{ error }

func broken(err error) error {
	if err == nil {
		return nil
	}
	return brokenStream{fmt.Errorf("the Deliver stream ended: %w", err)}
}

func (c *checker) withPlayer(ctx context.Context, log string, f func(*player) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	conn, err := grpctarget.Store(c.Addr, c.Dial...).Connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	stream, err := conn.Deliver(ctx, log)
	if err != nil {
		return broken(err)
	}
	defer stream.Close()
	return f(&player{conn: conn, stream: stream})
}

func (p *player) send(ctx context.Context, batches ...scratchlog.Batch) error {
	for _, b := range batches {
		p.sent++
		if err := p.stream.Send(ctx, p.sent, b.Span); err != nil {
			return broken(err)
		}
	}
	return nil
}

// receive returns the next answer to any span.
func (p *player) receive(ctx context.Context) (connector.Answer, error) {
	for {
		answer, err := p.stream.Receive(ctx)
		switch {
		case err != nil && ctx.Err() != nil:
			return answer, fmt.Errorf("request %d got no answer, which every span needs, applied or not", p.answered+1)
		case err != nil:
			return answer, broken(err)
		case answer.Number == 0 && answer.Rejection == nil:
			continue
		case answer.Number <= p.answered || answer.Number > p.sent:
			return answer, fmt.Errorf("an answer has number %d, with %d requests sent and %d answered. "+
				"Give it the number of the last request that it covers", answer.Number, p.sent, p.answered)
		}
		p.answered = answer.Number
		return answer, nil
	}
}

// ask sends one span and returns its answer.
func (p *player) ask(ctx context.Context, b scratchlog.Batch) (connector.Answer, error) {
	if err := p.send(ctx, b); err != nil {
		return connector.Answer{}, err
	}
	return p.receive(ctx)
}

// expect sends one span, after which the shard must be at the position.
func (p *player) expect(ctx context.Context, b scratchlog.Batch, why string, want span.Position) error {
	answer, err := p.ask(ctx, b)
	if err != nil {
		return wrapError(fmt.Sprintf("the span %v %s", b, why), err)
	}
	return wantAnswer(answer, b, why, want)
}

func wantAnswer(answer connector.Answer, b scratchlog.Batch, why string, want span.Position) error {
	if r := answer.Rejection; r != nil {
		return fmt.Errorf("the span %v %s, but the shard rejected entry %d: %s. For these checks it must take puts of JSON in table %q",
			b, why, r.Index, r.Reason, scratchlog.Table)
	}
	if answer.Position != want {
		return fmt.Errorf("the span %v %s, but the shard answered %v instead of %v. "+
			"Apply a span only if all four parts of `from` equal the stored position, and answer with what is then stored",
			b, why, answer.Position, want)
	}
	return nil
}
