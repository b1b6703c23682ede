package logplayer

import (
	"context"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/span"
)

// A Producer is the public client at its defaults, on a connection of its own.
type Producer struct {
	client    *client.Client
	producer  *client.Producer
	mutations []span.Mutation
}

// NewProducer returns a producer, which must be closed.
func NewProducer(ctx context.Context, addr string) (*Producer, error) {
	c, err := client.New(addr, client.Options{})
	if err != nil {
		return nil, err
	}
	p, err := c.Producer(ctx, client.ProducerOptions{})
	if err != nil {
		_ = c.Close() // never used
		return nil, err
	}
	return &Producer{client: c, producer: p}, nil
}

// Send makes one entry of each transaction. A value's key is its lane and number.
func (p *Producer) Send(ctx context.Context, first int, values [][]byte) error {
	p.mutations = p.mutations[:0]
	for i, value := range values {
		p.mutations = append(p.mutations, span.Put("bench", value[:8], value).InPartition(uint64(first+i)))
	}
	_, err := p.producer.Append(ctx, p.mutations...)
	return err
}

func (p *Producer) Flush(ctx context.Context) error {
	_, err := p.producer.Flush(ctx)
	return err
}

// Close does not flush, since the daemon may have been killed.
func (p *Producer) Close() error {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = p.producer.Close(ctx) // a load flushes what it counts
	return p.client.Close()
}

// Index returns the index of the latest entry that was acknowledged.
func (p *Producer) Index() uint64 { return p.producer.Progress().Index }
