package kafka

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/log/writer"
)

// An idempotent producer numbers its records in each partition. The log keeps a session for each such pair, whose state
// is a place: the producer's epoch, and the sequence number that comes next.
type place struct {
	epoch int16
	next  int32
}

const (
	stateVersion = 1
	// sessionLife is a broker's own default for producer.id.expiration.ms.
	sessionLife = 24 * time.Hour
	// Sequence numbers wrap around to 0 after maxSequence.
	maxSequence = 1<<31 - 1
)

func sessionOf(producer int64, topic string, partition int32) writer.Session {
	name := fmt.Sprintf("kafka:%d:%d:%s", producer, partition, topic)
	if len(name) > limit.Name {
		name = fmt.Sprintf("%.230s#%016x", name, xxhash.Sum64String(topic))
	}
	return writer.Session{Name: name, Life: sessionLife, IsDisposable: true}
}

func (p place) state() []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16([]byte{stateVersion}, uint16(p.epoch)), uint32(p.next))
}

func (p place) after(records int) place {
	return place{p.epoch, int32((int64(p.next) + int64(records)) & maxSequence)}
}

// known returns how many records the log has already, of a batch that starts at a place.
//
// A session that has expired starts wherever its producer is, as on a broker. That skips nothing, because a connection's
// batches are taken in order, and one that is refused starts the session too.
func known(state []byte, first place, records int) (int, error) {
	if state == nil {
		return 0, nil
	}
	if len(state) != 7 || state[0] != stateVersion {
		return 0, fmt.Errorf("the log has a producer's state in format %d, which this release cannot read", state[0])
	}
	at := place{int16(binary.BigEndian.Uint16(state[1:])), int32(binary.BigEndian.Uint32(state[3:]))}
	if first.epoch < at.epoch {
		return 0, refuse(kerr.InvalidProducerEpoch, "the producer has gone on to epoch %d, and the batch is of epoch %d", at.epoch, first.epoch)
	} else if first.epoch > at.epoch {
		at.next = 0
	}
	behind := int(at.next-first.next) & maxSequence
	if behind > maxSequence/2 || behind > 0 && first.epoch > at.epoch {
		return 0, refuse(kerr.OutOfOrderSequenceNumber, "the batch starts at sequence number %d, where %d comes next", first.next, at.next)
	}
	return min(behind, records), nil
}
