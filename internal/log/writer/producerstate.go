package writer

import (
	"time"

	"github.com/logplayer/logplayer/internal/base/wire"
	"github.com/logplayer/logplayer/wal"
)

// Progress is a producer's latest transaction.
type Progress struct {
	Number, Index uint64
	Checkpoint    []byte // the latest that it attached
}

// A producerState is what the log keeps of a producer.
type producerState struct {
	Progress
	token   uint64 // of the process that opened it last
	used    time.Time
	unnamed bool
	lost    bool // the log no longer has its entry
	// life is how long a session is kept while it is idle. It is 0 for any other producer.
	life time.Duration
}

const (
	tagNumber     = 1<<3 | wire.Varint
	tagIndex      = 2<<3 | wire.Varint
	tagCheckpoint = 3<<3 | wire.Bytes
	tagToken      = 4<<3 | wire.Fixed64
	tagUsed       = 5<<3 | wire.Varint
	tagUnnamed    = 6<<3 | wire.Varint
	tagLost       = 7<<3 | wire.Varint
	tagLife       = 8<<3 | wire.Varint
)

func (r producerState) size(name string) int { return len(name) + len(r.Checkpoint) + producerOverhead }

func (r producerState) note(name string) wal.Note {
	b := wire.AppendVarint(make([]byte, 0, 48+len(r.Checkpoint)), tagNumber, r.Number)
	b = wire.AppendVarint(b, tagIndex, r.Index)
	b = wire.AppendBytes(b, tagCheckpoint, r.Checkpoint)
	b = wire.AppendFixed64(b, tagToken, r.token)
	b = wire.AppendVarint(b, tagUsed, uint64(r.used.Unix()))
	if r.unnamed {
		b = wire.AppendVarint(b, tagUnnamed, 1)
	}
	if r.lost {
		b = wire.AppendVarint(b, tagLost, 1)
	}
	if r.life != 0 {
		b = wire.AppendVarint(b, tagLife, uint64(r.life/time.Second))
	}
	return wal.Note{Key: producerPrefix + name, Value: b}
}

func parseProducerState(b []byte) (producerState, error) {
	var parsed producerState
	r := wire.Read(b)
	for r.Next() {
		switch r.Tag {
		case tagNumber:
			parsed.Number = r.Uint
		case tagIndex:
			parsed.Index = r.Uint
		case tagCheckpoint:
			parsed.Checkpoint = r.Bytes()
		case tagToken:
			parsed.token = r.Uint
		case tagUsed:
			parsed.used = time.Unix(int64(r.Uint), 0)
		case tagUnnamed:
			parsed.unnamed = r.Uint != 0
		case tagLost:
			parsed.lost = r.Uint != 0
		case tagLife:
			parsed.life = time.Duration(r.Uint) * time.Second
		default:
			return producerState{}, r.Unknown()
		}
	}
	return parsed, r.Err()
}
