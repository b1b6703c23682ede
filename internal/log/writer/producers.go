package writer

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// A producer has its state as of its latest append, which may not be durable yet.
type producer struct {
	producerState
	stream  *Stream // the only one that may append; nil if there is none
	movable bool    // it can be asked to move to another node. After a restart, any unnamed one is assumed to be
}

// A Stream is one producer's right to append, until it is closed or a newer one takes its place.
type Stream struct {
	Name  string
	Token uint64
	// Progress is where the producer stood when the stream opened. It is durable.
	Progress

	writer  *Writer
	opening Opening
	// MustMove means that the writer was draining when the stream opened.
	MustMove bool
}

// An Opening is a request for a stream, as OpenStream describes it.
type Opening struct {
	Name                string
	Token, Acknowledged uint64
	Ended               context.CancelCauseFunc
	// Move asks the producer to move to another node of its pool. It is nil for one that cannot move.
	Move func()
}

// A Receipt says which transaction will be durable once Sync has returned for it.
type Receipt struct {
	Number, Index uint64
	ticket        wal.Ticket
}

// Covers reports whether a Sync of the receipt is one of the other too. Every receipt covers the zero one.
func (r Receipt) Covers(other Receipt) bool { return r.ticket >= other.ticket }

// OpenStream starts a producer, or with a token resumes one that has seen the given number
// acknowledged. It returns once all that older streams appended is durable. The function is
// called if a newer stream takes this one's place.
func (w *Writer) OpenStream(name string, token, acknowledged uint64, ended context.CancelCauseFunc) (*Stream, error) {
	return w.Open(Opening{name, token, acknowledged, ended, nil})
}

// Open is OpenStream for a producer that may be asked to move.
func (w *Writer) Open(o Opening) (*Stream, error) {
	stream, ticket, err := w.takeOver(o)
	if err != nil {
		return nil, err
	}
	if err := w.log.Sync(ticket); err != nil {
		stream.Close()
		return nil, err
	}
	return stream, nil
}

func (w *Writer) takeOver(o Opening) (*Stream, wal.Ticket, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	name, token := o.Name, o.Token
	if w.intake != accepting && token == 0 || w.intake == sealed && o.Move == nil {
		return nil, 0, errDraining
	}
	unnamed := name == "" && token == 0
	if unnamed {
		name = fmt.Sprintf("unnamed-%016x%016x", w.env.Random(), w.env.Random())
	}
	if err := limit.CheckName("producer", name); err != nil {
		return nil, 0, rpc.Invalid(err)
	}
	p := w.producers[name]
	if err := cmp.Or(w.mayUse(name, p, unnamed), mayResume(p, name, token, o.Acknowledged)); err != nil {
		return nil, 0, err
	}
	if p == nil {
		if err := w.reserve(len(name) + producerOverhead); err != nil {
			return nil, 0, err
		}
		p = new(producer)
	}
	next := p.producerState
	next.used = w.env.Now()
	if token == 0 {
		next.token, next.unnamed = max(w.env.Random(), 1), unnamed
	}
	ticket, err := w.note(next.note(name))
	if err != nil {
		return nil, 0, err
	}
	if p.stream != nil {
		p.stream.opening.Ended(superseded(name, token != 0))
	}
	p.producerState, p.movable = next, next.unnamed && o.Move != nil
	p.stream = &Stream{Name: name, Token: next.token, Progress: next.Progress, writer: w, opening: o, MustMove: p.movable && w.intake != accepting}
	w.producers[name] = p
	return p.stream, ticket, nil
}

// mayUse refuses a name under which appends here would not be exactly once. It needs mu.
func (w *Writer) mayUse(name string, p *producer, unnamed bool) error {
	switch {
	case p != nil && p.lost:
		return p.errLost(name)
	case p != nil && p.life != 0:
		return rpc.Conflict(fmt.Errorf("%q is the session of a Kafka or MQTT client", name))
	case w.first != "" && w.first != w.name && !unnamed && (p == nil || !p.unnamed) && !strings.HasPrefix(name, SourcePrefix):
		return rpc.Conflict(fmt.Errorf("named producers belong on the pool's first node, whose log is %q, and this is %q", w.first, w.name))
	}
	return nil
}

func (p *producer) errLost(name string) error {
	return rpc.Conflict(problem.Errorf("the log has lost entry %d, which it had acknowledged to producer %q, so its number and checkpoint are ahead of the log", p.Index, name).
		Fix("To start it over: logplayer producer forget %s", words.Arg(name)))
}

// mayResume refuses a producer that could not tell, from the log's latest number, which of its
// own transactions are in.
func mayResume(p *producer, name string, token, acknowledged uint64) error {
	switch {
	case token == 0:
		return nil
	case p == nil:
		return rpc.Conflict(fmt.Errorf("the log does not know producer %q: it was replaced or restored, or the producer expired", name))
	case p.token != token:
		return rpc.Conflict(fmt.Errorf("another process has used producer %q since, or the log was restored from before this one began", name))
	case p.Number < acknowledged:
		return rpc.Conflict(problem.Errorf("the log has lost transactions %d to %d of producer %q, which it had acknowledged", p.Number+1, acknowledged, name).
			Fix("Was it restored from a backup?"))
	}
	return nil
}

func superseded(name string, bySelf bool) error {
	if bySelf {
		return rpc.Unavailable(fmt.Errorf("producer %q has resumed on a newer stream", name))
	}
	return rpc.Conflict(fmt.Errorf("another process has opened producer %q", name))
}

// Append queues transactions that must go on from the producer's latest number. If the log is
// full and nothing can be trimmed, it appends none of them and returns wal.ErrFull.
func (st *Stream) Append(batch rpc.Batch) (Receipt, error) { return st.appendWith(batch, nil) }

func (st *Stream) appendWith(batch rpc.Batch, notes []wal.Note) (receipt Receipt, err error) {
	err = st.writer.space.WithRoom(batch, func() error {
		receipt, err = st.append(batch, notes)
		return err
	})
	return receipt, err
}

// EntryOverhead is at least what the log adds to a transaction.
const EntryOverhead = 64

func (st *Stream) append(batch rpc.Batch, notes []wal.Note) (Receipt, error) {
	w := st.writer
	transactions := make([]span.Transaction, len(batch.Transactions))
	var checkpoint []byte
	for i, t := range batch.Transactions {
		transactions[i] = t.Transaction
		if t.Checkpoint != nil {
			checkpoint = t.Checkpoint
		}
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	p := w.producers[st.Name]
	if p == nil || p.stream != st {
		return Receipt{}, superseded(st.Name, p != nil && p.token == st.Token)
	}
	if batch.First != p.Number+1 {
		return Receipt{}, rpc.Invalid(fmt.Errorf("producer %q sent transaction %d where %d comes next", st.Name, batch.First, p.Number+1))
	}
	return w.advance(st.Name, p, p.producerState, transactions, checkpoint, notes...)
}

// advance appends a producer's next transactions, and its state after them. It needs mu.
func (w *Writer) advance(name string, p *producer, next producerState, transactions []span.Transaction, checkpoint []byte, notes ...wal.Note) (Receipt, error) {
	if w.intake == sealed {
		return Receipt{}, errDraining
	}
	next.Number += uint64(len(transactions))
	next.used = w.env.Now()
	if checkpoint != nil {
		next.Checkpoint = bytes.Clone(checkpoint) // or it would keep the whole request alive
	}
	growth := next.size(name)
	if w.producers[name] == p {
		growth -= p.size(name)
	}
	if err := w.reserve(growth); err != nil {
		return Receipt{}, err
	}
	ticket, err := w.append(transactions, func(last uint64) []wal.Note {
		if len(transactions) > 0 {
			next.Index = last
		}
		return append(slices.Clip(notes), next.note(name))
	})
	if err != nil {
		w.producerBytes -= growth
		return Receipt{}, err
	}
	p.producerState, w.producers[name] = next, p
	return Receipt{next.Number, next.Index, ticket}, nil
}

// Sync returns once the receipt may be acknowledged.
func (w *Writer) Sync(r Receipt) error { return w.log.Sync(r.ticket) }

// Close ends the stream. The producer may resume.
func (st *Stream) Close() {
	w := st.writer
	w.mu.Lock()
	defer w.mu.Unlock()
	if p := w.producers[st.Name]; p != nil && p.stream == st {
		p.stream, p.used = nil, w.env.Now()
	}
}

// Finish records that the producer will not resume, so that an unnamed one is forgotten at once.
func (st *Stream) Finish() error {
	w := st.writer
	w.mu.Lock()
	defer w.mu.Unlock()
	if p := w.producers[st.Name]; p != nil && p.stream == st && p.unnamed {
		return w.forget(st.Name)
	}
	return nil
}
