package kafkasim

import (
	"encoding/binary"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logplayer/logplayer/internal/log/kafka/partition"
	"github.com/logplayer/logplayer/wal"
)

// A cluster is the log's partition and the state topic. It keeps batches as bytes, and franz-go reads them.
type cluster struct {
	*world
	batches []stored
	// replicated is how many of the batches readers can see, and a clean election keeps.
	replicated int
	start      int64
	epoch      int32
	// stale is what a replica held when an unclean election passed it over. It may win a later one.
	stale []stored

	saves [][]wal.Note
	owner *term // of the transactional id
	// unnoted means that an unclean election has come since a term last claimed the log. Retention waits meanwhile, as it
	// does in practice: it could otherwise delete all that shows the loss.
	unnoted bool
}

type stored struct {
	bytes       []byte
	offset, end int64
	epoch       int32
	producer    int64
	sequence    int32
}

func endOf(batches []stored) int64 {
	if len(batches) == 0 {
		return 0
	}
	return batches[len(batches)-1].end
}

// append returns the batch that answers a request, which is an earlier copy if the leader remembers one.
func (c *cluster) append(request []byte) stored {
	var head kmsg.RecordBatch
	if err := head.ReadFrom(request); err != nil || len(request) > maxEntry+partition.BatchOverhead {
		failf("the leader refuses a batch of %d bytes: %v", len(request), err)
	}
	i := slices.IndexFunc(c.batches, func(b stored) bool { return b.producer == head.ProducerID && b.sequence == head.FirstSequence })
	if i >= 0 && c.chance(80) {
		c.note(copyAnswered)
		return c.batches[i]
	}
	offset := endOf(c.batches)
	b := stored{slices.Clone(request), offset, offset + int64(head.NumRecords), c.epoch, head.ProducerID, head.FirstSequence}
	binary.BigEndian.PutUint64(b.bytes, uint64(offset))
	binary.BigEndian.PutUint32(b.bytes[12:], uint32(c.epoch))
	c.batches = append(c.batches, b)
	c.note("offsets %d to %d land in epoch %d", b.offset, b.end, c.epoch)
	return b
}

func (c *cluster) replicate() { c.replicated = min(c.replicated+1, len(c.batches)) }

func (c *cluster) has(b stored) bool {
	return slices.ContainsFunc(c.batches[:c.replicated], func(other stored) bool { return other.offset == b.offset && other.epoch == b.epoch })
}

// fetch returns up to so many batches from an offset, whether or not retention has passed it.
func (c *cluster) fetch(offset int64, batches int) ([]*kgo.Record, int64) {
	var response kmsg.FetchResponseTopicPartition
	for _, b := range c.batches[:c.replicated] {
		if b.end > offset && batches > 0 {
			response.RecordBatches, batches = append(response.RecordBatches, b.bytes...), batches-1
		}
	}
	fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: offset}, &response, nil, nil)
	if fetched.Err != nil {
		failf("offset %d cannot be read: %v", offset, fetched.Err)
	}
	return fetched.Records, next
}

// extent has only the epochs of what is retained, as a broker does.
func (c *cluster) extent() partition.Extent {
	x := partition.Extent{Start: c.start, End: endOf(c.batches[:c.replicated])}
	x.Epochs = partition.Epochs{{Number: c.epoch, Start: endOf(c.batches)}}
	for _, b := range slices.Backward(c.batches) {
		if b.end <= c.start {
			break
		}
		if x.Epochs[len(x.Epochs)-1].Number != b.epoch {
			x.Epochs = append(x.Epochs, partition.Epoch{Number: b.epoch})
		}
		x.Epochs[len(x.Epochs)-1].Start = max(b.offset, c.start)
	}
	return x
}

func (c *cluster) elect() {
	c.batches = slices.Clone(c.batches[:c.replicated+c.random.IntN(len(c.batches)-c.replicated+1)])
	c.replicated = len(c.batches)
	c.epoch++
	c.note("epoch %d begins at %d", c.epoch, endOf(c.batches))
}

func (c *cluster) electUncleanly() {
	winner := c.batches[:max(len(c.batches)-c.random.IntN(6), 0)]
	if c.stale != nil && c.start == 0 && c.chance(50) {
		winner = c.stale
		c.note(recordsReturn)
	}
	if endOf(winner) < c.start {
		return
	}
	c.stale, c.batches, c.replicated = c.batches, slices.Clone(winner), len(winner)
	c.epoch++
	c.unnoted, c.logLost = true, true
	c.note("epoch %d begins uncleanly at %d", c.epoch, endOf(c.batches))
}

func (c *cluster) trim() {
	if end := endOf(c.batches[:c.replicated]); end > c.start && !c.unnoted {
		c.start += 1 + c.random.Int64N(end-c.start)
		c.note("retention moves to %d", c.start)
	}
}

// loseSaves keeps the first, which made the log.
func (c *cluster) loseSaves() {
	if len(c.saves) > 1 && !c.logLost {
		c.saves, c.savesLost = c.saves[:1+c.random.IntN(len(c.saves)-1)], true
		c.note("the state topic falls back to %d saves", len(c.saves))
	}
}

func (c *cluster) saved() map[string][]byte {
	notes := map[string][]byte{}
	for _, n := range slices.Concat(c.saves...) {
		notes[n.Key] = n.Value
		if n.Value == nil {
			delete(notes, n.Key)
		}
	}
	return notes
}
