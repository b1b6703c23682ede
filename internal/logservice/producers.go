package logservice

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/logplayer/logplayer/internal/limit"
	"github.com/logplayer/logplayer/internal/rpc"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// A producer is a standing with all appends applied, durable or not.
type producer struct {
	standing
	stream *Stream // the only one that may append; nil if there is none
}

// A Stream is one producer's right to append, until it is closed or a newer one takes its place.
type Stream struct {
	Name  string
	Token uint64
	// Progress is where the producer stood when the stream opened. It is durable.
	Progress

	service *Service
	ended   context.CancelCauseFunc
}

// A Receipt says which transaction will be durable once Sync has returned for it.
type Receipt struct {
	Number, Index uint64
	ticket        wal.Ticket
}

// OpenStream starts a producer, or with a token resumes one that has seen the given number
// acknowledged. It returns once all that older streams appended is durable. The function is
// called if a newer stream takes this one's place.
func (s *Service) OpenStream(name string, token, acknowledged uint64, ended context.CancelCauseFunc) (*Stream, error) {
	stream, ticket, err := s.takeOver(name, token, acknowledged, ended)
	if err != nil {
		return nil, err
	}
	if err := s.log.Sync(ticket); err != nil {
		stream.Close()
		return nil, err
	}
	return stream, nil
}

func (s *Service) takeOver(name string, token, acknowledged uint64, ended context.CancelCauseFunc) (*Stream, wal.Ticket, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	unnamed := name == "" && token == 0
	if unnamed {
		name = fmt.Sprintf("unnamed-%016x%016x", s.opts.Env.Random(), s.opts.Env.Random())
	}
	if err := limit.CheckName("producer", name); err != nil {
		return nil, 0, invalid(err)
	}
	p := s.producers[name]
	if err := mayResume(p, name, token, acknowledged); err != nil {
		return nil, 0, err
	}
	if p == nil {
		if err := s.reserve(len(name) + standingOverhead); err != nil {
			return nil, 0, err
		}
		p = new(producer)
	}
	next := p.standing
	next.used = s.opts.Env.Now()
	if token == 0 {
		next.token, next.unnamed = max(s.opts.Env.Random(), 1), unnamed
	}
	ticket, err := s.note(next.note(name))
	if err != nil {
		return nil, 0, err
	}
	if p.stream != nil {
		p.stream.ended(superseded(name, token != 0))
	}
	p.standing, p.stream = next, &Stream{Name: name, Token: next.token, Progress: next.Progress, service: s, ended: ended}
	s.producers[name] = p
	return p.stream, ticket, nil
}

// mayResume refuses a producer that could not tell, from the log's latest number, which of its
// own transactions are in.
func mayResume(p *producer, name string, token, acknowledged uint64) error {
	switch {
	case token == 0:
		return nil
	case p == nil:
		return conflict(fmt.Errorf("the log does not know producer %q: it was replaced or restored, or the producer expired", name))
	case p.token != token:
		return conflict(fmt.Errorf("another process has used producer %q since, or the log was restored from before this one began", name))
	case p.Number < acknowledged:
		return conflict(fmt.Errorf("the log has lost transactions %d to %d of producer %q, which it had acknowledged. Was it restored from a backup?",
			p.Number+1, acknowledged, name))
	}
	return nil
}

func superseded(name string, bySelf bool) error {
	if bySelf {
		return unavailable(fmt.Errorf("producer %q has resumed on a newer stream", name))
	}
	return conflict(fmt.Errorf("another process has opened producer %q", name))
}

// Append queues transactions that must go on from the producer's latest number. If the log is
// full and nothing can be trimmed, it appends none of them and returns wal.ErrFull.
func (st *Stream) Append(batch rpc.Batch) (receipt Receipt, err error) {
	err = st.service.withRoom(batch, func() error {
		receipt, err = st.append(batch)
		return err
	})
	return receipt, err
}

// withRoom calls add, and again after trimming if the log is full.
func (s *Service) withRoom(batch rpc.Batch, add func() error) error {
	size := int64(0)
	for _, t := range batch.Transactions {
		size += int64(t.Size()) + entryOverhead
	}
	if size > s.opts.MaxBytes/2 {
		return invalid(fmt.Errorf("transaction %d has %s, over half of log.max_bytes, which is %s",
			batch.First, limit.Size(size), limit.Size(s.opts.MaxBytes)))
	}
	if err := add(); !errors.Is(err, wal.ErrFull) {
		return err
	}
	if err := s.commit(); err != nil { // only what is written can be trimmed
		return err
	}
	if err := s.trim(size); err != nil {
		return err
	}
	return add()
}

// entryOverhead is at least what the log adds to a transaction.
const entryOverhead = 64

func (st *Stream) append(batch rpc.Batch) (Receipt, error) {
	s := st.service
	transactions := make([]span.Transaction, len(batch.Transactions))
	var checkpoint []byte
	for i, t := range batch.Transactions {
		transactions[i] = t.Transaction
		if t.Checkpoint != nil {
			checkpoint = t.Checkpoint
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.producers[st.Name]
	if p == nil || p.stream != st {
		return Receipt{}, superseded(st.Name, p != nil && p.token == st.Token)
	}
	if batch.First != p.Number+1 {
		return Receipt{}, invalid(fmt.Errorf("producer %q sent transaction %d where %d comes next", st.Name, batch.First, p.Number+1))
	}
	return s.advance(st.Name, p, p.standing, transactions, checkpoint)
}

// advance appends a producer's next transactions, and its standing after them. It needs mu.
func (s *Service) advance(name string, p *producer, next standing, transactions []span.Transaction, checkpoint []byte) (Receipt, error) {
	next.Number += uint64(len(transactions))
	next.used = s.opts.Env.Now()
	if checkpoint != nil {
		next.Checkpoint = bytes.Clone(checkpoint) // or it would keep the whole request alive
	}
	growth := next.size(name)
	if s.producers[name] == p {
		growth -= p.size(name)
	}
	if err := s.reserve(growth); err != nil {
		return Receipt{}, err
	}
	ticket, err := s.log.Append(transactions, func(last uint64) []wal.Note {
		next.Index = last
		return []wal.Note{next.note(name)}
	})
	if err != nil {
		s.standingBytes -= growth
		return Receipt{}, err
	}
	p.standing, s.producers[name] = next, p
	return Receipt{next.Number, next.Index, ticket}, nil
}

// Sync returns once the receipt may be acknowledged.
func (s *Service) Sync(r Receipt) error { return s.log.Sync(r.ticket) }

// Close ends the stream. The producer may resume.
func (st *Stream) Close() {
	s := st.service
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.producers[st.Name]; p != nil && p.stream == st {
		p.stream, p.used = nil, s.opts.Env.Now()
	}
}

// Finish says that the producer will not resume, so that an unnamed one is forgotten at once.
func (st *Stream) Finish() error {
	s := st.service
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.producers[st.Name]; p != nil && p.stream == st && p.unnamed {
		return s.forget(st.Name)
	}
	return nil
}
