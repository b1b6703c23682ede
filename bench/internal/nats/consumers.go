package nats

import (
	"context"
	"runtime/debug"

	"github.com/nats-io/nats.go"

	"github.com/logplayer/logplayer/bench/internal/board"
	"github.com/logplayer/logplayer/bench/internal/clock"
	"github.com/logplayer/logplayer/bench/internal/role"
)

// Consumers is the role of a connection for each subject, with an ordered consumer: the server pushes
// to it and it acknowledges nothing, which is the least work that keeps the order.
type Consumers struct {
	Board, Addr string
	Count       int
}

func (c *Consumers) Serve(ctx context.Context, _ string) error {
	b, err := board.Open(c.Board)
	if err != nil {
		return err
	}
	debug.SetGCPercent(400) // the client allocates for every message, which should not count against the server
	for i := range c.Count {
		conn, err := nats.Connect(c.Addr, nats.NoReconnect())
		if err != nil {
			return err
		}
		js, err := conn.JetStream()
		if err != nil {
			return err
		}
		receive := func(m *nats.Msg) { b.Receive(i, c.Count, m.Data, clock.Now()) }
		if _, err := js.Subscribe(subject(i), receive, nats.OrderedConsumer(), nats.BindStream(stream)); err != nil {
			return err
		}
	}
	role.Ready("nowhere")
	<-ctx.Done()
	return ctx.Err()
}
