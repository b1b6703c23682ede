package partition

import (
	"encoding/hex"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// Topics hold the bytes in this file. Never change them.

const mutation = "\x22\x09\x0a\x01t\x1a\x01k\x22\x01v"

func TestFormat1(t *testing.T) {
	stored := &kgo.Record{
		Offset: 6, LeaderEpoch: 3,
		Headers: []kgo.RecordHeader{{Key: "logplayer.v1", Value: []byte{2}}},
		Value:   []byte("\x19\x05\x00\x00\x00\x00\x00\x00\x00" + mutation),
	}
	check.Equal(t, check.Must(Parse(stored)), Record{Kind: Entry, UnixNano: 5, Mutations: []byte(mutation), Schemas: 2})
	check.Equal(t, Epochs{{3, 200}, {0, 0}}.Encode(), []byte{3, 0xc8, 1, 0, 0})
	check.Equal(t, DecodeEpochs([]byte{3, 0xc8, 1, 0, 0}), Epochs{{3, 200}, {0, 0}})
}

// This batch expects offset 6 and epoch 3. It has one entry, and sets the note n to x.
const storedBatch = "000000000000000000000085ffffffff0276e0c7300000000000010000000000000007000000000000000700000000000000010000000000000000000" +
	"256000000012819050000000000000022090a01741a016b22017602186c6f67706c617965722e763206060302" +
	"4e000002010c12016e1a017802246c6f67706c617965722e76322e6e6f7465730e07030900010104"

// fetched has franz-go read a batch that has landed at an offset.
func fetched(t *testing.T, batch []byte, offset int64, epoch int32) ([]*kgo.Record, int64) {
	var b kmsg.RecordBatch
	check.OK(t, b.ReadFrom(batch))
	b.FirstOffset, b.PartitionLeaderEpoch = offset, epoch
	p, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: offset}, &kmsg.FetchResponseTopicPartition{RecordBatches: b.AppendTo(nil)}, nil, nil)
	check.OK(t, p.Err)
	return p.Records, next
}

func TestFormat2(t *testing.T) {
	resume := func() *State {
		saved := map[string][]byte{"saved": []byte("6"), "schemas": []byte("2"), "epochs": {3, 0}, "entry": []byte("4")}
		return check.Must(Resume(saved, Extent{End: 6, Epochs: Epochs{{3, 0}}}, 0))
	}
	q := NewSequencer(resume(), 9, 1000)
	entry := check.Must(span.NewTransaction(span.Put("t", []byte("k"), []byte("v"))))
	check.Must(q.Append([]span.Transaction{entry}, 5, func(uint64) []wal.Note { return []wal.Note{{Key: "n", Value: []byte("x")}} }, func(wal.Note) error { return nil }))
	check.Equal(t, hex.EncodeToString(q.Head().Encode(nil, 3, Producer{ID: 1}, time.UnixMilli(7))), storedBatch)

	batch := check.Must(hex.DecodeString(storedBatch))
	records, next := fetched(t, batch, 6, 3)
	check.Equal(t, check.Must(Parse(records[0])), Record{Kind: Entry, UnixNano: 5, Mutations: []byte(mutation), Schemas: 2})
	s := resume()
	check.OK(t, s.Read(records, next))
	check.Equal(t, s.Save(Extent{End: 8, Epochs: Epochs{{3, 0}}}), []wal.Note{{Key: "n", Value: []byte("x")}, {Key: "entry", Value: []byte("7")}, {Key: "saved", Value: []byte("8")}})

	for _, place := range []Epoch{{3, 7}, {4, 6}} {
		records, _ := fetched(t, batch, place.Start, place.Number)
		check.Equal(t, []Record{check.Must(Parse(records[0])), check.Must(Parse(records[1]))}, []Record{{Kind: Misplaced}, {Kind: Misplaced}})
	}

	s = check.Must(Resume(map[string][]byte{"saved": []byte("6"), "schemas": []byte("1")}, Extent{End: 8}, 0))
	check.Error(t, s.Read(records, next), "schemas that entries need")
}

func TestShared(t *testing.T) {
	earlier := Epochs{{2, 5}, {0, 0}}
	for name, c := range map[string]struct {
		now     Extent
		shared  int64
		certain bool
	}{
		"the same":                     {Extent{0, 10, earlier}, 10, true},
		"a clean election":             {Extent{0, 12, Epochs{{3, 10}, {2, 5}, {0, 0}}}, 10, true},
		"a shorter log":                {Extent{0, 7, Epochs{{3, 7}, {2, 5}, {0, 0}}}, 7, true},
		"other records":                {Extent{0, 12, Epochs{{3, 7}, {2, 5}, {0, 0}}}, 7, true},
		"records that come back":       {Extent{0, 12, Epochs{{3, 8}, {0, 0}}}, 5, true},
		"trimmed up to the end":        {Extent{10, 10, Epochs{{3, 10}}}, 10, true},
		"trimmed past it":              {Extent{11, 12, Epochs{{2, 11}}}, 10, false},
		"trimmed past where they part": {Extent{8, 12, Epochs{{3, 8}}}, 8, false},
	} {
		shared, certain := c.now.Shared(10, earlier)
		check.Equal(t, []any{name, shared, certain}, []any{name, c.shared, c.certain})
	}
}
