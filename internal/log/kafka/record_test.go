package kafka

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

// These bytes are format 1, which topics hold. Never change them.
var stored = &kgo.Record{
	Offset: 6, LeaderEpoch: 3,
	Headers: []kgo.RecordHeader{{Key: "logplayer.v1", Value: []byte{2}}},
	Value:   []byte("\x19\x05\x00\x00\x00\x00\x00\x00\x00" + "\x22\x09\x0a\x01t\x1a\x01k\x22\x01v"),
}

func TestFormat1(t *testing.T) {
	written := encodeEntry("", check.Must(span.NewTransaction(span.Put("t", []byte("k"), []byte("v")))), 5, header{schemas: 2}.encode())
	check.Equal(t, []any{written.Key, written.Value, written.Headers}, []any{stored.Key, stored.Value, stored.Headers})

	entries, schemas, err := appendEntry(nil, stored)
	check.OK(t, err)
	var got []any
	for e := range check.Must(span.Decode(span.Position{}, span.NewPosition(1, 3, 7, 0), entries)).Entries() {
		for m := range e.Mutations() {
			got = append(got, e.Index(), e.Time().UnixNano(), m.Table(), string(m.Key()), string(m.Value()), schemas)
		}
	}
	check.Equal(t, got, []any{uint64(7), int64(5), "t", "k", "v", 2})

	written.Headers = header{schemas: 2, revision: 300}.encode()
	check.Equal(t, written.Headers[0].Value, []byte{2, 0xac, 2})
	check.Equal(t, []header{check.Must(headerOf(stored)), check.Must(headerOf(written))}, []header{{2, 0}, {2, 300}})
	check.Equal(t, encodeEpochs([]epochRange{{3, 200}, {0, 0}}), []byte{3, 0xc8, 1, 0, 0})
	check.Equal(t, decodeEpochs([]byte{3, 0xc8, 1, 0, 0}), []epochRange{{3, 200}, {0, 0}})

	log := view{id: [16]byte{0: 0xab, 7: 1, 15: 3}}
	check.Equal(t, log.logID(), 0xab00000000000002)
	l := new(Log)
	check.OK(t, l.checkNote(log, "topic", []byte("ab000000000000010000000000000003")))
	check.OK(t, l.checkNote(log, "format", []byte("1")))
	check.OK(t, l.checkNote(log, "format", []byte("2")))
	check.Error(t, l.checkNote(log, "format", []byte("3")), "this release reads formats up to 2")
}

func TestParseURL(t *testing.T) {
	check.Equal(t, check.Must(ParseURL("kafka://a:1,[::1]:2/my.log")).StateTopic(), "my.log-state")
	for _, bad := range []string{"kafka://a:1", "kafka://a/t", "kafka://a:1,/t", "kafka://a:1/t?x=1", "kafka://user:secret@a:1/t"} {
		_, err := ParseURL(bad)
		check.Error(t, err, "is not a Kafka URL")
		check.Equal(t, strings.Contains(err.Error(), "secret"), false)
	}
}
