//go:build kafka && postgres

package kafkatarget

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/internal/base/wire"
	"github.com/logplayer/logplayer/internal/deliver/apply"
	driver "github.com/logplayer/logplayer/internal/driver/kafka"
	"github.com/logplayer/logplayer/internal/target/kafka"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/shard/shardtest"
	"github.com/logplayer/logplayer/span"
)

func targetOf(topic string) *kafka.Target {
	return &kafka.Target{Access: driver.Access{URL: driver.URL{Brokers: cluster.Addrs(), Topic: topic}}}
}

func open(t *testing.T, target *kafka.Target) *kafka.Store {
	s := check.Must(target.OpenStore(slog.New(slog.DiscardHandler)))
	t.Cleanup(func() { s.Close() })
	return s
}

// entry returns the span of one entry after an index.
func entry(after uint64, mutations ...span.Mutation) span.Span {
	s := spantest.Of(after, mutations)
	if after == 0 {
		return check.Must(span.Decode(span.Position{}, s.To(), s.Bytes()))
	}
	return s
}

func put(table, key, value string) span.Mutation { return span.Put(table, []byte(key), []byte(value)) }

func rejects(t *testing.T, err error, parts ...string) {
	t.Helper()
	check.Error(t, err, parts...)
	_, isRejection := errors.AsType[apply.Rejected](err)
	check.Equal(t, isRejection, true)
}

func TestConformance(t *testing.T) {
	t.Parallel()
	target := targetOf("suite.{table}")
	target.Partitions = 2
	check.OK(t, shardtest.Check(t.Context(), shardtest.Options[*kafka.Store]{
		Open:  func(context.Context) (*kafka.Store, error) { return target.OpenStore(slog.New(slog.DiscardHandler)) },
		Crash: (*kafka.Store).Close,
		Keys: func(context.Context, *kafka.Store) (keys []string, _ error) {
			var partitions [2][]string
			for _, r := range committed(t, "suite.shardtest") {
				partitions[r.Partition] = append(partitions[r.Partition], string(r.Key))
				if header(r, "logplayer.op") == "truncate" {
					partitions[r.Partition] = nil
				}
			}
			return append(partitions[0], partitions[1]...), nil
		},
		Bad:    put(strings.Repeat("t", 250), "k", "v"),
		Shared: true,
	}))
}

func TestThePlainFormat(t *testing.T) {
	t.Parallel()
	s := open(t, targetOf("plain"))
	check.OK(t, s.Apply(t.Context(), "main", entry(0, put("a", "k", `{"n":1}`), put("b", "", ""), span.Put("a", nil, []byte("\xff")),
		span.NewMutation(span.OpDelete, "a", []byte("k"), []byte("old")), span.NewMutation(span.OpDelete, "a", nil, []byte("row")), span.Add("c", []byte("k"), -3), span.Truncate("a"))))

	const messageField, nameField = 5<<3 | wire.Bytes, 1<<3 | wire.Bytes
	registered := check.Must(span.NewSchema("d", []span.Column{{Name: "n", Type: "long"}}, nil))
	registered = check.Must(span.DecodeSchema(wire.AppendBytes(registered.Bytes(), messageField, wire.AppendBytes(nil, nameField, "shop.Order"))))
	check.OK(t, s.Apply(t.Context(), "main", entry(1, span.Put("d", nil, []byte{8, 1}).WithSchema(registered.ID())).WithSchemas(span.Schemas{}.With(registered))))

	check.Equal(t, plain(t, "plain"), []string{
		`put a 'k' '{"n":1}'`, "put b '' ''", "put a null '\xff'", "delete a 'k' null", "delete a null 'row'", "add c 'k' '-3'", "truncate a null null", "put d null '\b\x01'",
	})
	last := committed(t, "plain")[7]
	check.Equal(t, []string{header(last, "logplayer.index"), header(last, "logplayer.message")}, []string{"2", "shop.Order"})
}

func TestARecordThatATopicCannotTakeIsRejectedUntilItCan(t *testing.T) {
	t.Parallel()
	createTopic(t, "strict", 1, "max.message.bytes", "5000", "cleanup.policy", "compact")
	s := open(t, targetOf("strict"))
	var many []span.Mutation // together these are over the limit, and fill more than a batch
	for i := range 800 {
		many = append(many, put("t", fmt.Sprint(i), strings.Repeat("x", 4000)))
	}
	large := entry(0, append(many, put("t", "large", strings.Repeat("x", 5000)))...)
	end := func() int64 {
		return check.Must(cluster.Admin.ListEndOffsets(t.Context(), "strict"))["strict"][0].Offset
	}
	rejects(t, s.Apply(t.Context(), "main", large), `table "t"`, "topic strict takes 5000", "Raise that topic's max.message.bytes")
	check.Equal(t, len(committed(t, "strict")), 0)
	aborted := end()
	rejects(t, s.Apply(t.Context(), "main", large), "topic strict takes 5000")
	check.Equal(t, end(), aborted)

	setConfig(t, "strict", "max.message.bytes", "6000")
	check.Eventually(t, patience, "the entry", func() bool { return s.Apply(t.Context(), "main", large) == nil })
	check.Equal(t, len(committed(t, "strict")), 801)

	rejects(t, s.Apply(t.Context(), "main", entry(1, span.Put("t", nil, nil))), "has no key", "is compacted")
	rejects(t, s.Apply(t.Context(), "main", entry(1, span.Truncate("t"))), "`truncates: false`")
	without := targetOf("strict")
	without.NoTruncates = true
	check.OK(t, open(t, without).Apply(t.Context(), "main", entry(1, span.Truncate("t"))))
}

func TestTwoTablesNeverShareATopicOfTheirOwn(t *testing.T) {
	t.Parallel()
	s := open(t, targetOf("names.{table}"))
	check.OK(t, s.Apply(t.Context(), "main", entry(0, put("public.größe 1", "k", "v"))))
	check.Equal(t, plain(t, "names.gr__e_1"), []string{"put public.größe 1 'k' 'v'"})
	s = open(t, targetOf("names.{table}"))
	for _, table := range []string{"public.grüße 1", "eu.größe 1"} {
		rejects(t, s.Apply(t.Context(), "main", entry(1, put(table, "k", "v"))), `which is that of table "public.größe 1"`)
		rejects(t, s.Apply(t.Context(), "other", entry(0, put(table, "k", "v"))), `which is that of table "public.größe 1"`)
	}
	rejects(t, s.Apply(t.Context(), "main", entry(1, put("a b", "k", "v"), put("a_b", "k", "v"))), `which is that of table "a b"`)
	rejects(t, s.Apply(t.Context(), "main", entry(1, put("public.gr..e.1", "k", "v"))), "collides with existing topic")
	rejects(t, open(t, targetOf("{table}")).Apply(t.Context(), "main", entry(0, put("__consumer_offsets", "k", "v"))), "Kafka's or LogPlayer's own")
}

// The records here are also the stored sample of format 1.
func TestThePositionIsReadPastOpenAndAbortedTransactions(t *testing.T) {
	t.Parallel()
	const state = "logplayer-target-past"
	createTopic(t, state, 1, "cleanup.policy", "compact")
	createTopic(t, "past", 1)
	begin := func(log string, index byte) *kgo.Client {
		client := check.Must(kgo.NewClient(cluster.ClientOptions(kgo.TransactionalID(state + "/" + log))...))
		t.Cleanup(client.Close)
		check.OK(t, client.BeginTransaction())
		const zeros = "\x00\x00\x00\x00\x00\x00\x00"
		position := "\x01" + zeros + "\x01" + zeros + "\x01" + zeros + string(index) + zeros + "\x00"
		check.OK(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: state, Key: []byte(`{"format":1,"log":"` + log + `"}`), Value: []byte(position)}).FirstErr())
		return client
	}
	begin("dead", 3)
	check.OK(t, begin("main", 5).EndTransaction(t.Context(), kgo.TryCommit))
	check.OK(t, begin("main", 6).EndTransaction(t.Context(), kgo.TryAbort))
	zombie := begin("main", 7)
	check.OK(t, zombie.ProduceSync(t.Context(), &kgo.Record{Topic: "past", Value: []byte("of a zombie")}).FirstErr())

	s := open(t, targetOf("past"))
	check.Equal(t, check.Must(s.Position(t.Context(), "main")), spantest.At(5))
	check.Equal(t, check.Must(s.Position(t.Context(), "dead")), span.Position{})
	check.OK(t, s.Apply(t.Context(), "main", entry(5, put("t", "k", "v"))))
	check.Error(t, zombie.EndTransaction(t.Context(), kgo.TryCommit))
	check.Equal(t, check.Must(s.Position(t.Context(), "main")), spantest.At(6))
	check.Equal(t, plain(t, "past"), []string{"put t 'k' 'v'"})

	write := func(key, value string) {
		check.OK(t, cluster.Client.ProduceSync(t.Context(), &kgo.Record{Topic: state, Key: []byte(key), Value: []byte(value)}).FirstErr())
	}
	write(`{"format":1,"log":"main","table":"t"}`, `{"topic":"past","id":"AAAAAAAAAAAAAAAAAAAAAQ==","from_source":true}`)
	check.Error(t, s.ExplainMark(check.Must(s.Position(t.Context(), "main")), "main", "bus"), "topic past was deleted and made again")
	write(`{"format":2,"log":"main"}`, "")
	_, err := s.Position(t.Context(), "main")
	check.Error(t, err, "it has format 2, and this release reads format 1")
}

func TestThePositionOutlastsCompaction(t *testing.T) {
	t.Parallel()
	const state = "logplayer-target-compacted"
	createTopic(t, state, 1, "cleanup.policy", "compact", "segment.ms", "1", "min.cleanable.dirty.ratio", "0", "delete.retention.ms", "0")
	s := open(t, targetOf("compacted"))
	check.OK(t, s.Apply(t.Context(), "idle", entry(0, put("t", "k", "v"))))
	var index uint64
	check.Eventually(t, patience, "compaction", func() bool {
		check.OK(t, s.Apply(t.Context(), "busy", entry(index, put("t", "k", "v"))))
		index++
		return index > 10 && len(committed(t, state)) < 8
	})
	s = open(t, targetOf("compacted"))
	check.Equal(t, check.Must(s.Position(t.Context(), "idle")), spantest.At(1))
	check.Equal(t, check.Must(s.Position(t.Context(), "busy")), spantest.At(index))
	check.Equal(t, check.Must(s.Logs(t.Context())), []string{"busy", "idle"})

	createTopic(t, "logplayer-target-expiring", 1)
	check.Error(t, open(t, targetOf("expiring")).Apply(t.Context(), "main", entry(0)), "would forget the target's position", "Set it to compact")
}

func TestADeletedTopicIsNoticed(t *testing.T) {
	t.Parallel()
	s := open(t, targetOf("lost"))
	mark := func(cause string) span.Position {
		t.Helper()
		pos := check.Must(open(t, targetOf("lost")).Position(t.Context(), "main"))
		check.Equal(t, check.Must(s.Position(t.Context(), "main")), pos)
		check.Error(t, s.ExplainMark(pos, "main", "bus"), cause)
		return pos
	}
	refused := func(next span.Span) {
		t.Helper()
		check.Eventually(t, patience, "a refusal", func() bool {
			err := s.Apply(t.Context(), "main", next)
			check.Error(t, err)
			return errors.Is(err, shard.ErrMoved)
		})
	}
	check.OK(t, s.Apply(t.Context(), "main", entry(0, put("t", "1", ""))))
	for i, remake := range []bool{true, false} {
		index := uint64(i + 1)
		deleteTopic(t, "lost")
		if remake {
			createTopic(t, "lost", 1)
		}
		next := entry(index, put("t", "next", ""))
		refused(next)
		check.OK(t, s.Apply(t.Context(), "main", span.Move(mark(fmt.Sprint("target seek bus ", index)), spantest.At(index))))
		check.OK(t, s.Apply(t.Context(), "main", next))
		check.Equal(t, plain(t, "lost"), []string{"put t 'next' ''"})
	}

	deleteTopic(t, "logplayer-target-lost")
	refused(entry(3, put("t", "last", "")))
	check.OK(t, s.Apply(t.Context(), "main", span.Move(mark("and with it the target's position"), spantest.At(3))))
	check.Equal(t, check.Must(s.Position(t.Context(), "main")), spantest.At(3))
	check.Equal(t, len(committed(t, "lost")), 1)
}
