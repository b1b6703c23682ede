package opstate

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/net/rpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// A move is a record of a skip, seek or reseed that the store did not refuse.
type move struct {
	number uint64
	// floor is a position that the store cannot be before unless it was restored.
	floor  span.Position
	undone bool
	// seeded means that it has ended a reseed from a source.
	seeded bool
}

func key(number uint64) []byte { return binary.BigEndian.AppendUint64(nil, number) }

func get(tx *bbolt.Tx, number uint64) (*pb.AuditRecord, error) {
	record := new(pb.AuditRecord)
	if err := proto.Unmarshal(tx.Bucket(auditBucket).Get(key(number)), record); err != nil || record.GetNumber() != number {
		return nil, fmt.Errorf("audit record %d is malformed", number)
	}
	return record, nil
}

func put(bucket *bbolt.Bucket, number uint64, m proto.Message) error {
	b, err := proto.Marshal(m)
	if err != nil {
		return err
	}
	return bucket.Put(key(number), b)
}

func (s *State) loadMoves(tx *bbolt.Tx) error {
	for number := range tx.Bucket(auditBucket).Sequence() {
		record, err := get(tx, number+1)
		if err != nil {
			return err
		}
		s.track(record)
	}
	return nil
}

// track keeps moves in step with a record that was written. It needs mu.
func (s *State) track(r *pb.AuditRecord) {
	moves := slices.DeleteFunc(s.moves[r.GetName()], func(m move) bool { return m.number == r.GetNumber() })
	from, to := rpc.ToPosition(r.GetFrom()), rpc.ToPosition(r.GetTo())
	isSeeded := from.LogID() == connector.SeedingID && r.GetOutcome() == pb.Outcome_OUTCOME_DONE
	switch {
	case r.GetTo() == nil:
	case r.GetOutcome() == pb.Outcome_OUTCOME_UNSPECIFIED && from.Index() < to.Index():
		moves = append(moves, move{number: r.GetNumber(), floor: from})
	case r.GetOutcome() != pb.Outcome_OUTCOME_REFUSED:
		moves = append(moves, move{r.GetNumber(), to, r.GetOutcome() == pb.Outcome_OUTCOME_UNDONE, isSeeded})
	}
	slices.SortFunc(moves, func(a, b move) int { return cmp.Compare(a.number, b.number) })
	s.moves[r.GetName()] = moves
}

// Note numbers and stores a record.
func (s *State) Note(record *pb.AuditRecord) error { return s.Record(record, 0, 0) }

// Record is Note, and in the same transaction sets and clears flags of its name.
func (s *State) Record(record *pb.AuditRecord, set, unset Flags) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	flags := s.flags[record.GetName()]&^unset | set
	err := s.update(func(tx *bbolt.Tx) (err error) {
		record.Number, err = tx.Bucket(auditBucket).NextSequence()
		if err != nil {
			return err
		}
		record.TimeUnixNano = time.Now().UnixNano()
		stored := proto.CloneOf(record)
		stored.Skipped = nil
		if record.GetSkipped() != nil {
			err = put(tx.Bucket(skippedBucket), record.GetNumber(), record.GetSkipped())
		}
		return errors.Join(err, put(tx.Bucket(auditBucket), record.GetNumber(), stored),
			tx.Bucket(flagsBucket).Put([]byte(record.GetName()), []byte{byte(flags)}))
	})
	if err == nil {
		s.flags[record.GetName()] = flags
		s.track(record)
	}
	return err
}

// Settle sets the outcome of a record.
func (s *State) Settle(number uint64, outcome pb.Outcome) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.settle(number, outcome, 0)
}

// Seeded settles the last move of a reseed from a source, which is thereby over.
func (s *State) Seeded(number uint64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.settle(number, pb.Outcome_OUTCOME_DONE, Seeding)
}

func (s *State) settle(number uint64, outcome pb.Outcome, unset Flags) error {
	var record *pb.AuditRecord
	err := s.update(func(tx *bbolt.Tx) (err error) {
		record, err = get(tx, number)
		if err != nil {
			return err
		}
		record.Outcome = outcome
		return errors.Join(put(tx.Bucket(auditBucket), number, record),
			tx.Bucket(flagsBucket).Put([]byte(record.GetName()), []byte{byte(s.flags[record.GetName()] &^ unset)}))
	})
	if err == nil {
		s.flags[record.GetName()] &^= unset
		s.track(record)
	}
	return err
}

// Found takes note of where a target's store is. If that is before its latest moves, the store was
// restored or replaced, and they are marked as undone: it will now be sent what they passed. If it
// turns up past such a move later, it may be either store, so the outcome is no longer known.
func (s *State) Found(name string, pos span.Position) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range slices.Backward(slices.Clone(s.moves[name])) {
		outcome, before := pb.Outcome_OUTCOME_UNDONE, pos.Index() < m.floor.Index()
		switch {
		case !pos.IsEmpty() && pos.LogID() != m.floor.LogID(), !before && !m.undone:
			return nil
		case before && m.undone:
			continue
		case !before:
			outcome = pb.Outcome_OUTCOME_UNSPECIFIED
		}
		if err := s.settle(m.number, outcome, 0); err != nil {
			return err
		}
	}
	return nil
}

// ReseededAt returns the index at which a target was last rebuilt from its source, or 0.
func (s *State) ReseededAt(name string) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range slices.Backward(s.moves[name]) {
		if m.seeded {
			return m.floor.Index()
		}
	}
	return 0
}

// Each calls f for the records of a name, or of all if it is empty, oldest first.
func (s *State) Each(name string, withEntries bool, f func(*pb.AuditRecord) error) error {
	for number := uint64(1); ; number++ {
		var record *pb.AuditRecord
		// A transaction for each, so that a slow reader holds up no writer.
		err := s.view(func(tx *bbolt.Tx) (err error) {
			if number > tx.Bucket(auditBucket).Sequence() {
				return nil
			}
			record, err = get(tx, number)
			if skipped := tx.Bucket(skippedBucket).Get(key(number)); err == nil && withEntries && skipped != nil {
				record.Skipped = new(pb.Span)
				err = proto.Unmarshal(skipped, record.Skipped)
			}
			return err
		})
		if err != nil || record == nil {
			return err
		}
		if name == "" || record.GetName() == name {
			if err := f(record); err != nil {
				return err
			}
		}
	}
}

// ReadReseeds is ReseededAt for every target, in the data folder of a daemon that is not running. It changes nothing, and
// finds none if the file cannot be read, which doctor's own check of it reports.
func ReadReseeds(dir string) map[string]uint64 {
	at := map[string]uint64{}
	db, err := bbolt.Open(filepath.Join(dir, FileName), 0, &bbolt.Options{ReadOnly: true, Timeout: 100 * time.Millisecond})
	if err != nil {
		return at
	}
	defer db.Close()
	s := &State{moves: map[string][]move{}}
	_ = db.View(func(tx *bbolt.Tx) error {
		if tx.Bucket(auditBucket) == nil {
			return nil
		}
		return s.loadMoves(tx)
	})
	for name := range s.moves {
		at[name] = s.ReseededAt(name)
	}
	return at
}
