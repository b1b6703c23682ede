//go:build kafka

package kafka

import (
	"encoding/hex"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

// The records here are format 1, which topics hold. Never change them.
func TestALogOfFormat1GoesOn(t *testing.T) {
	l := open(t, cluster.Addrs(), "first-format")
	check.OK(t, l.createTopics(t.Context()))
	id := check.Must(l.currentView(t.Context(), l.URL.Topic)).id
	released := check.Must(kgo.NewClient(cluster.ClientOptions(kgo.TransactionalID("logplayer-first-format"))...))
	defer released.Close()
	note := func(key, value string) *kgo.Record {
		return &kgo.Record{Topic: "first-format-state", Key: []byte(key), Value: []byte(value)}
	}
	transact := func(notes ...*kgo.Record) {
		entry := &kgo.Record{
			Topic: "first-format", Headers: []kgo.RecordHeader{{Key: "logplayer.v1", Value: []byte{0}}},
			Value: []byte("\x19\x05\x00\x00\x00\x00\x00\x00\x00" + "\x22\x09\x0a\x01t\x1a\x01k\x22\x01v"),
		}
		check.OK(t, released.BeginTransaction())
		check.OK(t, released.ProduceSync(t.Context(), append(notes, entry)...).FirstErr())
	}
	transact(note("format", "1"), note("topic", hex.EncodeToString(id[:])), note("name", "main"), note("n", "committed"))
	check.OK(t, released.EndTransaction(t.Context(), kgo.TryCommit))
	transact(note("n", "left open"))

	term := write(t, l)
	check.Equal(t, released.EndTransaction(t.Context(), kgo.TryCommit) != nil, true)
	check.Equal(t, string(term.Note("n")), "committed")
	check.Equal(t, put(t, term, 1), 5)
	check.Equal(t, indexesRead(t, l), []uint64{1, 5})
	check.Equal(t, string(write(t, l).Note(formatNote)), "2")
}
