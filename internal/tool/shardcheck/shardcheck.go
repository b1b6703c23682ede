// Package shardcheck checks a scratch shard in any language, over gRPC. It plays the part of one
// or two players, and accepts every answer that docs/protocol.md allows.
package shardcheck

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc"

	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/testkit/scratchlog"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// logPrefix starts the name of every log that a run makes up.
const logPrefix = "check-shard-"

// Options configure Run.
type Options struct {
	Addr string
	Dial []grpc.DialOption
	// Restart kills the shard and starts it again. If it is nil, restarts are not checked.
	Restart func(context.Context) error
	// PositionsOnly leaves the shard's records unread.
	PositionsOnly bool
	// Timeout bounds each check. 0 is for ever.
	Timeout time.Duration
	// Passed is told each check that passes.
	Passed func(check string)
}

// A checker is one run. Between checks, the shard matches at and ledger.
type checker struct {
	Options
	client pb.ShardClient
	log    string
	at     span.Position
	ledger *scratchlog.Ledger

	features []pb.Feature
	script   scratchlog.Script // for the abilities among the features

	read        reader // nil if the shard's records are not read
	valuesKnown bool   // the shard has shown that it stores a value as it is
}

type check struct {
	name string
	run  func(context.Context, *player) error
}

// Run stops at the first check that fails. If none does, it returns what it could not check.
func Run(ctx context.Context, opts Options) (unchecked []string, err error) {
	conn, err := rpc.Dial(opts.Addr, opts.Dial...)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	c := &checker{Options: opts, client: pb.NewShardClient(conn), ledger: scratchlog.New(scratchlog.Put)}
	c.log = fmt.Sprintf("%s%08x", logPrefix, rand.Uint32())
	if err := c.withTimeout(ctx, c.checkScratch); err != nil {
		return nil, err
	}
	for _, check := range c.checks() {
		err := c.withTimeout(ctx, func(ctx context.Context) error {
			return c.withPlayer(ctx, c.log, func(p *player) error { return check.run(ctx, p) })
		})
		if err != nil {
			return nil, fmt.Errorf("the shard at %s failed the check of %s: %w", c.Addr, check.name, err)
		}
		c.Passed(check.name)
	}
	return c.unchecked(), nil
}

func (c *checker) checks() []check {
	checks := []check{
		{"a first span", c.first},
		{"resends", c.resends},
		{"overlaps", c.overlaps},
		{"gaps", c.gaps},
		{"foreign logs", c.foreign},
		{"markers, holes and timelines", c.markers},
		{"an operator's move", c.move},
		{"spans in flight", c.inFlight},
		{"a second log", c.secondLog},
		{"a bad entry", c.badEntry},
		{"two players racing", c.race},
	}
	if c.Restart != nil {
		checks = append(checks, check{"a kill after an answer", c.killAtRest}, check{"a kill during deliveries", c.killUnderLoad})
	}
	for _, stage := range c.script.Stages {
		checks = append(checks, check{stage.Name, func(ctx context.Context, _ *player) error { return c.runStage(ctx, stage) }})
	}
	// Last, because every later snapshot would carry the large record.
	return append(checks, check{"large entries", c.large})
}

func (c *checker) unchecked() (unchecked []string) {
	switch {
	case c.PositionsOnly:
		unchecked = append(unchecked, "effects, because of --positions-only")
	case c.read == nil:
		unchecked = append(unchecked, "effects, because the shard offers neither Snapshot nor Get")
	case !c.valuesKnown:
		unchecked = append(unchecked, "values, because the shard does not return them as they were put; keys were checked")
	}
	if c.Restart == nil {
		unchecked = append(unchecked, "what survives a kill, which needs --restart")
	}
	return unchecked
}

// withTimeout runs f for at most the timeout. It uses a timer, because gRPC would send a deadline to the shard, which
// could then report it in its own words.
func (c *checker) withTimeout(ctx context.Context, f func(context.Context) error) error {
	limited, cancel := context.WithCancel(ctx)
	defer cancel()
	if c.Timeout != 0 {
		defer time.AfterFunc(c.Timeout, cancel).Stop()
	}
	switch err := f(limited); {
	case err == nil || limited.Err() == nil:
		return err
	case ctx.Err() != nil:
		return context.Cause(ctx)
	default:
		return fmt.Errorf("timed out after %v: %w. If the shard is only slow, raise --timeout", c.Timeout, err)
	}
}
