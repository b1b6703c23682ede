package nats

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/logplayer/logplayer/bench/internal/system"
)

const (
	// bulkMessages is the size of a batch in bulk.
	bulkMessages = 5000
	// window is how many batches may be unacknowledged.
	window     = 4
	ackTimeout = 30 * time.Second
)

// A producer publishes a message for each value, and asks for an acknowledgement of only the last of
// each batch. A batch is one transaction or, in bulk, many. The server syncs an atomic batch once,
// and anything else message by message.
type producer struct {
	conn     *nats.Conn
	acks     *nats.Subscription
	subjects []string
	atomic   bool
	size     int // of a full batch

	// held is the latest message. It waits until it is known whether it ends its batch.
	held           nats.Msg
	inBatch        int // counting held
	batches, acked int
}

func newProducer(conn *nats.Conn, shape system.Shape, atomic bool) (p *producer, err error) {
	p = &producer{conn: conn, atomic: atomic, size: shape.Shards}
	if shape.Bulk {
		p.size = bulkMessages
	}
	for i := range shape.Shards {
		p.subjects = append(p.subjects, subject(i))
	}
	p.acks, err = conn.SubscribeSync(conn.NewInbox())
	return p, err
}

func (p *producer) Send(ctx context.Context, first int, values [][]byte) error {
	for i, value := range values {
		if p.inBatch > 0 {
			if err := p.publish(false); err != nil {
				return err
			}
		}
		p.held.Subject, p.held.Data = p.subjects[first+i], append(p.held.Data[:0], value...)
		p.inBatch++
	}
	if p.inBatch+len(values) <= p.size {
		return nil
	}
	return p.end(ctx, window)
}

func (p *producer) Flush(ctx context.Context) error { return p.end(ctx, 0) }

func (p *producer) publish(last bool) error {
	p.held.Reply = ""
	if p.atomic {
		p.held.Header = nats.Header{"Nats-Batch-Id": {strconv.Itoa(p.batches)}, "Nats-Batch-Sequence": {strconv.Itoa(p.inBatch)}}
	}
	if last {
		p.held.Reply = p.acks.Subject
		if p.atomic {
			p.held.Header.Set("Nats-Batch-Commit", "1")
		}
		p.batches, p.inBatch = p.batches+1, 0
	}
	return p.conn.PublishMsg(&p.held)
}

// end ends the open batch, and waits until at most so many are unacknowledged.
func (p *producer) end(ctx context.Context, unacknowledged int) error {
	if p.inBatch > 0 {
		if err := p.publish(true); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, ackTimeout)
	defer cancel()
	for ; p.batches-p.acked > unacknowledged; p.acked++ {
		reply, err := p.acks.NextMsgWithContext(ctx)
		if err != nil {
			return err
		}
		var ack struct{ Seq uint64 }
		if json.Unmarshal(reply.Data, &ack) != nil || ack.Seq == 0 {
			return fmt.Errorf("the server refused a batch: %s", reply.Data)
		}
	}
	return nil
}
