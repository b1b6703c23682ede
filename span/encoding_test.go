package span_test

import (
	"bytes"
	"encoding/hex"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/wire"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

var everyKind = []span.Mutation{
	span.Put("users", []byte("alice"), []byte(`{"a":1}`)),
	span.Put("users", []byte{}, nil),
	span.Put("events", nil, []byte{0, 0xff}).InAllPartitions(),
	span.Delete("users", []byte("bob")).InPartition(0),
	span.Add("accounts", []byte("carol"), -5).InPartition(1 << 63),
	span.Truncate("städte"),
}

var ofASource = []span.Mutation{
	span.Put("t", []byte("k"), []byte("{}")).AsUpdated(),
	span.Put("t", []byte("k"), nil).AsUpdated().WithOrigin(span.Origin{Database: "shop", Offset: 1 << 40, Transaction: 7, UnixMicro: -1, Before: make([]byte, 20000)}),
	span.Truncate("t").WithOrigin(span.Origin{Offset: 3}),
}

// generated is a mutation as protobuf's own code would hold it.
func generated(m span.Mutation) *pb.Mutation {
	g := &pb.Mutation{Table: m.Table(), Op: pb.Op(m.Op()), Key: m.Key(), Value: m.Value(), Ordinal: uint32(m.Ordinal()), Updated: m.Updated()}
	if o := m.Origin(); o.Offset != 0 {
		g.Origin = &pb.Origin{Database: o.Database, Offset: o.Offset, Transaction: o.Transaction, TimeUnixMicro: o.UnixMicro, Before: o.Before}
	}
	if p, ok := m.Partition(); ok {
		g.Placement = &pb.Mutation_Partition{Partition: p}
	} else if m.AllPartitions() {
		g.Placement = &pb.Mutation_AllPartitions{AllPartitions: true}
	}
	return g
}

// checkAgainstProtobuf compares the mutations that a span yields with those that the generated
// code reads from the bytes that they came from.
func checkAgainstProtobuf(t *testing.T, transaction span.Transaction, source []byte) {
	var want pb.Transaction
	check.OK(t, proto.Unmarshal(transaction.Bytes(), &want)) // what the log takes, any reader can read
	if stored := proto.CloneOf(&want); proto.Unmarshal(source, &want) != nil {
		want.Mutations = stored.GetMutations()
	}
	s := check.Must(span.Decode(spantest.At(0), spantest.At(1), wire.AppendEntry(nil, 1, 1, 0, transaction.Bytes())))
	var got pb.Transaction
	for e := range s.Entries() {
		for m := range e.Mutations() {
			got.Mutations = append(got.Mutations, generated(m))
		}
	}
	for i, m := range want.GetMutations() {
		m.Ordinal = uint32(i)
		if m.GetOrigin().GetOffset() == 0 {
			m.Origin = nil
		} else {
			m.GetOrigin().ProtoReflect().SetUnknown(nil)
		}
		if all, ok := m.GetPlacement().(*pb.Mutation_AllPartitions); ok && !all.AllPartitions {
			m.Placement = nil
		}
	}
	if !proto.Equal(&got, &want) {
		t.Fatalf("got  %v\nwant %v", &got, &want)
	}
}

func unnumbered() []byte {
	var t pb.Transaction
	for _, m := range everyKind {
		t.Mutations = append(t.Mutations, generated(m))
	}
	return check.Must(proto.Marshal(&t))
}

func TestNewTransactionEncodesAsProtobufDoes(t *testing.T) {
	checkAgainstProtobuf(t, check.Must(span.NewTransaction(everyKind...)), unnumbered())
}

func TestUpdatesAndOriginsEncodeAsProtobufDoes(t *testing.T) {
	var want pb.Transaction
	for _, m := range ofASource {
		want.Mutations = append(want.Mutations, generated(m))
	}
	check.Equal(t, want.GetMutations()[1].GetOrigin().GetTransaction(), 7)
	encoded := check.Must(proto.Marshal(&want))
	checkAgainstProtobuf(t, check.Must(span.NewTransaction(ofASource...)), encoded)
	checkAgainstProtobuf(t, check.Must(span.DecodeTransaction(encoded)), encoded)
	_, err := span.NewTransaction(span.Truncate("t").WithOrigin(span.Origin{Database: "\xff"}))
	check.Error(t, err, "its origin is malformed")
}

func FuzzDecodeTransaction(f *testing.F) {
	f.Add(unnumbered())
	f.Add(check.Must(span.NewTransaction(everyKind...)).Bytes())
	f.Fuzz(func(t *testing.T, b []byte) {
		if transaction, err := span.DecodeTransaction(b); err == nil {
			checkAgainstProtobuf(t, transaction, b)
		}
	})
}

func FuzzDecode(f *testing.F) {
	f.Add(spantest.Of(0, everyKind, nil, everyKind).Bytes())
	f.Fuzz(func(t *testing.T, b []byte) {
		s, err := span.Decode(spantest.At(0), spantest.At(1000), b)
		if err != nil {
			return
		}
		var builder span.Builder
		count := func(s span.Span, each func(span.Entry, span.Mutation)) (n int) {
			for e := range s.Entries() {
				for m := range e.Mutations() {
					each(e, m)
					n++
				}
			}
			return n
		}
		n := count(s, builder.Add)
		rebuilt := check.Must(span.Decode(s.From(), s.To(), builder.Span(s.From(), s.To()).Bytes()))
		check.Equal(t, count(rebuilt, func(span.Entry, span.Mutation) {}), n)
	})
}

func TestBadTransactionsAreRefusedByName(t *testing.T) {
	key := []byte("k")
	for want, m := range map[string]span.Mutation{
		"no table":                   span.Put("", key, nil),
		"over the limit of 255":      span.Put(strings.Repeat("t", 256), key, nil),
		"not UTF-8":                  span.Put("\xff", key, nil),
		"over the limit of 16 KiB":   span.Put("t", make([]byte, limit.Key+1), nil),
		"delete needs a key":         span.Delete("t", nil),
		"add needs a key":            span.Add("t", nil, 1),
		"64-bit integer":             span.NewMutation(span.OpAdd, "t", key, []byte("9223372036854775808")),
		"truncate takes no key":      span.NewMutation(span.OpTruncate, "t", key, nil),
		"or partition number":        span.Truncate("t").InPartition(1),
		"op 9 is not known":          span.NewMutation(9, "t", key, nil),
		"over the limit of 16 MiB f": span.Put("t", key, make([]byte, limit.Entry)),
	} {
		_, err := span.NewTransaction(everyKind[0], m)
		check.Error(t, err, want)
	}
	_, err := span.NewTransaction(span.Put(strings.Repeat("t", 255), make([]byte, limit.Key), nil))
	check.OK(t, err)
}

func TestTheLogTakesNoFieldThatItDoesNotKnowAndReadersDo(t *testing.T) {
	mutation := wire.AppendBytes(nil, wire.Mutation, wire.AppendVarint([]byte("\x0a\x01t"), 15<<3|wire.Varint, 1))
	_, err := span.DecodeTransaction(mutation)
	check.Error(t, err, "field 15 is not known")
	var tables []string
	for e := range check.Must(span.Decode(spantest.At(0), spantest.At(1), wire.AppendEntry(nil, 1, 1, 0, mutation))).Entries() {
		for m := range e.Mutations() {
			tables = append(tables, m.Table())
		}
	}
	check.Equal(t, tables, []string{"t"})
}

func TestDecodeRefusesEntriesOutsideTheSpanOrOutOfOrder(t *testing.T) {
	entries := spantest.Counting(2, 4).Bytes()
	for _, c := range []struct {
		from, to span.Position
		entries  []byte
	}{
		{spantest.At(3), spantest.At(4), entries},
		{spantest.At(2), spantest.At(3), entries},
		{spantest.At(2), spantest.At(4), bytes.Repeat(entries, 2)},
		{spantest.At(2), spantest.At(4), entries[:len(entries)-1]},
		{spantest.At(2), spantest.At(4).Under(5), entries},
	} {
		_, err := span.Decode(c.from, c.to, c.entries)
		check.Error(t, err)
	}
}

// Stores keep these bytes, so they must never change.
func TestStoredPositionOfFormat1(t *testing.T) {
	stored := check.Must(hex.DecodeString("01" + "1122334455667788" + "99aabbccddeeff00" + "000000000000002a" + "0102030405060708"))
	pos := span.NewPosition(0x1122334455667788, 0x99aabbccddeeff00, 42, 0x0102030405060708)
	check.Equal(t, check.Must(span.ParsePosition(stored)), pos)
	check.Equal(t, pos.Bytes(), stored)
}

func FuzzParsePosition(f *testing.F) {
	f.Add(spantest.At(7).Bytes())
	f.Add([]byte{2})
	f.Add([]byte{1, 0})
	f.Fuzz(func(t *testing.T, b []byte) {
		if pos, err := span.ParsePosition(b); err == nil && len(b) > 0 {
			check.Equal(t, pos.Bytes(), b)
		}
	})
}
