package shardcheck

import (
	"context"
	"fmt"

	"github.com/logplayer/logplayer/internal/testkit/scratchlog"
	"github.com/logplayer/logplayer/span"
)

// These checks have one player, and a shard that nothing disturbs.

const fits = "begins at the stored position"

func (c *checker) next(entries int) scratchlog.Batch {
	return c.ledger.Next(c.at, scratchlog.Small(entries)...)
}

// reached notes that the shard has applied b up to the position.
func (c *checker) reached(b scratchlog.Batch, pos span.Position) {
	c.ledger.Applied(b.Within(c.at.Index(), pos.Index()))
	c.at = pos
}

func (c *checker) deliver(ctx context.Context, p *player, b scratchlog.Batch) error {
	if err := p.expect(ctx, b, fits, b.To()); err != nil {
		return err
	}
	c.reached(b, b.To())
	return nil
}

func (c *checker) advance(ctx context.Context, p *player, b scratchlog.Batch) error {
	if err := c.deliver(ctx, p, b); err != nil {
		return err
	}
	return c.compare(ctx)
}

func (c *checker) refuse(ctx context.Context, p *player, why string, batches ...scratchlog.Batch) error {
	for _, b := range batches {
		if err := p.expect(ctx, b, why, c.at); err != nil {
			return err
		}
	}
	return wrapError("after a span that "+why, c.compare(ctx))
}

func (c *checker) first(ctx context.Context, p *player) error {
	b := c.next(3)
	if err := c.deliver(ctx, p, b); err != nil {
		return err
	}
	if err := c.calibrate(ctx, b.Records[0]); err != nil {
		return err
	}
	return c.compare(ctx)
}

func (c *checker) resends(ctx context.Context, p *player) error {
	older := c.next(2)
	newer := c.ledger.Next(older.To(), scratchlog.Small(2)...)
	for _, b := range []scratchlog.Batch{older, newer} {
		if err := c.deliver(ctx, p, b); err != nil {
			return err
		}
	}
	return c.refuse(ctx, p, "was applied before", newer, older,
		c.ledger.Next(newer.From(), scratchlog.Small(2)...), c.ledger.Between(span.Position{}, older.From(), scratchlog.Small(1)...))
}

// overlaps allows both answers. A shard may cut off the part of the span that it already has, or leave that to the
// player.
func (c *checker) overlaps(ctx context.Context, p *player) error {
	b := c.ledger.Next(scratchlog.At(c.at, c.at.Index()-2), scratchlog.Small(4)...)
	answer, err := p.ask(ctx, b)
	if err != nil {
		return err
	}
	if answer.Position == b.To() {
		c.reached(b, b.To())
	}
	if err := wantAnswer(answer, b, "overlaps the stored position", c.at); err != nil {
		return err
	}
	if c.at != b.To() {
		_, b.Span = b.Cut(c.at.Index())
		return c.advance(ctx, p, b)
	}
	return c.compare(ctx)
}

func (c *checker) gaps(ctx context.Context, p *player) error {
	missing := c.next(1)
	later := c.ledger.Next(missing.To(), scratchlog.Small(2)...)
	if err := c.refuse(ctx, p, "leaves a gap", later, c.ledger.Between(later.From(), later.To())); err != nil {
		return err
	}
	if err := c.deliver(ctx, p, missing); err != nil {
		return err
	}
	return c.advance(ctx, p, later)
}

func (c *checker) foreign(ctx context.Context, p *player) error {
	for _, stranger := range scratchlog.Strangers(c.at) {
		touching := c.ledger.Next(stranger.Position, scratchlog.Small(1)...)
		overlapping := c.ledger.Next(scratchlog.At(stranger.Position, c.at.Index()-1), scratchlog.Small(2)...)
		if err := c.refuse(ctx, p, "has another "+stranger.Part, touching, overlapping); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) markers(ctx context.Context, p *player) error {
	if err := c.advance(ctx, p, c.ledger.Between(c.at, scratchlog.Ahead(c.at, 5))); err != nil {
		return err
	}
	// The hole takes the index past 32 bits.
	return c.advance(ctx, p, c.ledger.Between(c.at, scratchlog.Forked(scratchlog.Ahead(c.at, 1<<33)), scratchlog.Small(2)...))
}

// inFlight sends spans without waiting. The shard may answer each, or several at once.
func (c *checker) inFlight(ctx context.Context, p *player) error {
	batches := make([]scratchlog.Batch, 32)
	for i := range batches {
		batches[i] = c.next(1)
		c.reached(batches[i], batches[i].To())
	}
	if err := p.send(ctx, batches...); err != nil {
		return err
	}
	for p.answered < p.sent {
		answer, err := p.receive(ctx)
		if err != nil {
			return err
		}
		// A shard that commits in groups may be further on than the request that it answers.
		b := batches[answer.Number-1]
		want := scratchlog.At(c.at, min(max(answer.Position.Index(), b.To().Index()), c.at.Index()))
		if err := wantAnswer(answer, b, "follows the one sent before it", want); err != nil {
			return err
		}
	}
	return c.compare(ctx)
}

func (c *checker) secondLog(ctx context.Context, _ *player) error {
	log := c.log + "-2"
	return c.withPlayer(ctx, log, func(p *player) error {
		b := c.ledger.Next(span.Position{}, scratchlog.Small(1)...)
		if err := p.expect(ctx, b, "is the first under another log name, which has a position of its own", b.To()); err != nil {
			return err
		}
		c.ledger.Applied(b.Records)
		if err := c.comparePosition(ctx, log, b.To()); err != nil {
			return err
		}
		return c.compare(ctx)
	})
}

// badEntry adds a number to a value that is not one. A shard may apply that entry or reject it, but must not apply a
// part of it.
func (c *checker) badEntry(ctx context.Context, p *player) error {
	key, good := []byte(c.log), scratchlog.Entry{Records: 2}
	bad := scratchlog.Entry{Records: 1, Then: []span.Mutation{span.Put(scratchlog.Table, key, []byte(`"word"`)), span.Add(scratchlog.Table, key, 1)}}
	b := c.ledger.Next(c.at, good, bad, good)
	answer, err := p.ask(ctx, b)
	if err != nil {
		return wrapError("an add to a value that is no integer must be applied or answered with a rejection", err)
	}
	before := scratchlog.Ahead(c.at, 1)
	switch r := answer.Rejection; {
	case r == nil:
		err = wantAnswer(answer, b, fits+" and was not rejected", b.To())
	case r.Index != before.Index()+1 || answer.Position != before && answer.Position != c.at:
		err = fmt.Errorf("entry %d is bad, but the shard rejected entry %d and answered %v. Name the bad entry, and stop before it",
			before.Index()+1, r.Index, answer.Position)
	}
	if err != nil {
		return err
	}
	c.reached(b, answer.Position)
	return c.compare(ctx)
}

func (c *checker) large(ctx context.Context, p *player) error {
	b := c.ledger.Next(c.at, scratchlog.Entry{Records: 1000}, scratchlog.Entry{Records: 1, Padding: scratchlog.LargePadding})
	return wrapError("with an entry of nearly 16 MiB, for which gRPC must allow messages of 32 MiB", c.advance(ctx, p, b))
}
