package sim

import (
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/net/outbox"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// A producer is a process with an outbox, and the log's end of its stream.
type producer struct {
	*world
	name    string // empty for an unnamed one
	id      string // as the model knows it
	outbox  outbox.Outbox
	written map[uint64]transaction
	blocked bool // by a full log

	stream   *writer.Stream // nil without a connection
	requests []request
	unsynced *writer.Receipt
	acks     []writer.Receipt
}

type request struct {
	batch        rpc.Batch
	transactions []transaction
}

func newProducer(w *world, named bool) *producer {
	p := &producer{world: w}
	if named {
		p.name = "named"
	}
	p.replace()
	return p
}

// replace puts a new process in the old one's place. The old one's requests may still arrive.
func (p *producer) replace() {
	p.disconnect()
	p.id = p.name
	if p.name == "" {
		p.id = fmt.Sprint("unnamed", p.random.Uint32())
	}
	p.note("producer %s starts", p.id)
	p.outbox, p.written = outbox.New(p.name), map[uint64]transaction{}
}

// disconnect leaves the stream open at the log, as an orphan with its requests still on their way.
func (p *producer) disconnect() {
	if p.stream != nil && p.log.service != nil && len(p.requests) > 0 {
		p.log.orphans = append(p.log.orphans, &producer{world: p.world, id: p.id, stream: p.stream, requests: p.requests})
	}
	p.stream, p.requests, p.unsynced, p.acks, p.blocked = nil, nil, nil, nil, false
}

func (p *producer) write() {
	if !p.outbox.IsOpen() || p.outbox.Last()-p.outbox.Acknowledged.Number >= 6 {
		return
	}
	t := transaction{producer: p.id, n: p.outbox.Last() + 1}
	var mutations []span.Mutation
	for i := range p.random.IntN(3) {
		t.shards = append(t.shards, p.random.IntN(len(p.shards)))
		mutations = append(mutations, span.Put("t", nil, []byte(t.value(i))).InPartition(uint64(t.shards[i])))
	}
	p.written[t.n] = t
	p.outbox.Add(rpc.Transaction{Transaction: check.Must(span.NewTransaction(mutations...)), Checkpoint: fmt.Append(nil, t.n)})
}

func (p *producer) connect() {
	if p.stream != nil || p.log.service == nil {
		return
	}
	resuming, before := p.outbox.IsOpen(), p.outbox.Acknowledged.Number
	stream, err := p.log.service.OpenStream(p.outbox.Name, p.outbox.Token, before, func(error) {})
	if status.Code(err) == codes.FailedPrecondition {
		if !p.log.wentBack {
			failf("producer %s is refused for no reason: %v", p.id, err)
		}
		p.note(producerRefused, p.id, err)
		p.replace()
		return
	}
	if p.log.failed(err) {
		return
	}
	if n := p.model.count(p.id); stream.Number != n || n > 0 && string(stream.Checkpoint) != fmt.Sprint(n) {
		failf("producer %s opens at %+v, and the log has %d of it", p.id, stream.Progress, n)
	}
	if err := p.outbox.Opened(stream.Name, stream.Token, outbox.Progress(stream.Progress)); err != nil {
		failf("%v", err)
	}
	p.stream = stream
	if resuming && stream.Number > before {
		p.note(producerLearned, p.id, stream.Number)
		p.promise(stream.Number, stream.Index)
	}
}

func (p *producer) send() {
	if p.stream == nil {
		return
	}
	if r := (request{batch: p.outbox.Next(nil, p.random.IntN(400))}); len(r.batch.Transactions) > 0 {
		for i := range uint64(len(r.batch.Transactions)) {
			r.transactions = append(r.transactions, p.written[r.batch.First+i])
		}
		p.requests = append(p.requests, r)
	}
}

func (p *producer) append() {
	if len(p.requests) == 0 {
		return
	}
	r := p.requests[0]
	receipt, err := p.stream.Append(r.batch)
	_, refused := status.FromError(err)
	p.blocked = errors.Is(err, wal.ErrFull)
	switch {
	case p.blocked:
		p.note(logFull)
	case err != nil && refused && p.written == nil: // an orphan's stream has been replaced
		p.requests = nil
	case !p.log.failed(err):
		p.note("log takes %s up to %d as entry %d", p.id, receipt.Number, receipt.Index)
		for _, t := range r.transactions {
			p.model.append(t)
		}
		p.requests, p.unsynced = p.requests[1:], &receipt
		p.log.sawTrim()
	}
}

func (p *producer) acknowledge() {
	if receipt := p.unsynced; receipt != nil && !p.log.failed(p.log.service.Sync(*receipt)) {
		p.promise(receipt.Number, receipt.Index)
		p.acks, p.unsynced = append(p.acks, *receipt), nil
	}
}

// promise checks an acknowledgement against the model, which from then on demands that entry.
func (p *producer) promise(number, index uint64) {
	if t := (*p.model.history)[index-1]; fmt.Sprint(t) != fmt.Sprint(p.written[number]) {
		failf("transaction %d of %s is acknowledged as entry %d, which is %v", number, p.id, index, t)
	}
	p.model.promised = max(p.model.promised, index)
}

func (p *producer) hear() {
	if len(p.acks) > 0 {
		if err := p.outbox.Acknowledge(p.acks[0].Number, p.acks[0].Index); err != nil {
			failf("%v", err)
		}
		p.acks = p.acks[1:]
	}
}
