//go:build kafka

package kafka

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pagetest"
)

// A topicSource is a daemon with an embedded log, whose source is a topic. Each partition's records count from 0.
type topicSource struct {
	*testing.T
	daemon
	topic string
	sent  map[int32]int
}

func newTopicSource(t *testing.T, partitions int32) *topicSource {
	s := &topicSource{T: t, topic: fmt.Sprint("source-", topics.Add(1)), sent: map[int32]int{}}
	s.create(partitions)
	return s
}

func (s *topicSource) create(partitions int32) {
	check.Eventually(s.T, patience, "a new topic", func() bool {
		_, err := cluster.Admin.CreateTopic(s.Context(), partitions, 3, nil, s.topic)
		return err == nil
	})
}

func (s *topicSource) follow(keys, rest string) {
	path := filepath.Join(s.TempDir(), "logplayer.yaml")
	check.OK(s.T, os.WriteFile(path, fmt.Appendf(nil, "sources: [{name: in, url: 'kafka://%s/%s', table: t, %s}]\n%s", cluster.Addrs(), s.topic, keys, rest), 0o600))
	s.daemon = daemon{proc.New(binary, "serve", "--config", path), s.T}
	check.OK(s.T, s.Start(s.Context()))
	s.Cleanup(s.Kill)
}

func (s *topicSource) producer(more ...kgo.Opt) *kgo.Client {
	p := check.Must(kgo.NewClient(cluster.ClientOptions(append(more, kgo.DefaultProduceTopic(s.topic), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0), kgo.UnknownTopicRetries(-1))...)...))
	s.Cleanup(p.Close)
	return p
}

func (s *topicSource) add(p *kgo.Client, n int, partitions ...int32) {
	var records []*kgo.Record
	for _, partition := range partitions {
		for range n {
			records = append(records, &kgo.Record{Partition: partition, Value: fmt.Appendf(nil, `{"n":%d}`, s.sent[partition])})
			s.sent[partition]++
		}
	}
	check.OK(s.T, p.ProduceSync(s.Context(), records...).FirstErr())
}

// arrived returns each partition's numbers, once the log has all that the topic has.
func (s *topicSource) arrived() map[int32][]int {
	s.Helper()
	s.run("wait", "--source", "in", "--timeout", patience.String())
	c := check.Must(client.New(s.Addr, client.Options{}))
	defer c.Close()
	numbers := map[int32][]int{}
	for e, err := range c.Read(s.Context(), client.ReadOptions{}) {
		check.OK(s.T, err)
		for m := range e.Mutations() {
			var record struct {
				N         int
				Partition int32 `json:"kafka_partition"`
			}
			check.OK(s.T, json.Unmarshal(m.Value(), &record))
			if m.Table() == "t" {
				numbers[record.Partition] = append(numbers[record.Partition], record.N)
			}
		}
	}
	return numbers
}

func (s *topicSource) awaitHalt(parts ...string) {
	s.Helper()
	halted := s.await("a halt for: "+parts[0], func(st status) bool {
		return st.Sources[0].State == "halted" && strings.Contains(st.Sources[0].Error, parts[0])
	})
	check.Contains(s.T, halted.Sources[0].Error, parts...)
}

func (s *topicSource) deleteBefore(partition int32, offset int64) {
	var offsets kadm.Offsets
	offsets.AddOffset(s.topic, partition, offset, -1)
	check.OK(s.T, check.Must(cluster.Admin.DeleteRecords(s.Context(), offsets)).Error())
}

func TestATopicArrivesOnceThroughKills(t *testing.T) {
	t.Parallel()
	s := newTopicSource(t, 3)
	s.follow("", "")
	partitions := []int32{0, 1, 2}
	p := s.producer(kgo.TransactionalID(s.topic))
	for round := range 24 {
		if round == 12 {
			check.OK(t, check.Must(cluster.Admin.UpdatePartitions(t.Context(), 5, s.topic)).Error())
			check.Eventually(t, patience, "new partitions", func() bool {
				time.Sleep(100 * time.Millisecond)
				return s.producer().ProduceSync(t.Context(), &kgo.Record{Partition: 4, Value: []byte(`{"n":0}`)}).FirstErr() == nil
			})
			s.sent[4]++
			s.await("five partitions", func(st status) bool { return st.Sources[0].Position == "5 partitions" })
			partitions, p = append(partitions, 4), s.producer(kgo.TransactionalID(s.topic))
		}
		check.OK(t, p.BeginTransaction())
		check.OK(t, p.ProduceSync(t.Context(), &kgo.Record{Partition: 1, Value: []byte(`{"n":-1}`)}).FirstErr())
		check.OK(t, p.EndTransaction(t.Context(), kgo.TryAbort))
		check.OK(t, p.BeginTransaction())
		s.add(p, 1000, partitions...)
		check.OK(t, p.EndTransaction(t.Context(), kgo.TryCommit))
		time.Sleep(time.Duration(round%8) * 3 * time.Millisecond) // so that the kills fall on each step
		s.Kill()
		check.OK(t, s.Start(t.Context()))
	}
	check.Eventually(t, patience, "the last commit's marks", func() bool { return len(s.arrived()[0]) >= s.sent[0] && len(s.arrived()[4]) >= s.sent[4] })
	arrived := s.arrived()
	for partition, total := range s.sent {
		check.Equal(t, len(arrived[partition]), total)
		for i, n := range arrived[partition] {
			check.Equal(t, n, i)
		}
	}
}

func TestATopicHaltsWhenItsRecordsAreGone(t *testing.T) {
	t.Parallel()
	s := newTopicSource(t, 2)
	p := s.producer()
	s.add(p, 1, 0)
	s.follow("start: latest", "")
	check.Equal(t, s.arrived(), map[int32][]int{})
	s.add(p, 1, 0, 1)
	check.Equal(t, s.arrived(), map[int32][]int{0: {1}, 1: {0}})
	s.await("its offsets", func(st status) bool { return st.Sources[0].Position == "2,1" && st.Sources[0].GetLagRecords() == 0 })

	s.Kill()
	s.add(p, 2, 0, 1)
	s.deleteBefore(0, 3)
	check.OK(t, s.Start(t.Context()))
	s.awaitHalt("partition 0 now starts at offset 3", "from 2 on", "logplayer source recopy in")
	s.run("source", "recopy", "in", "--yes")
	check.Equal(t, s.arrived(), map[int32][]int{0: {1, 3}, 1: {0, 1, 2}})

	check.Must(cluster.Admin.DeleteTopic(t.Context(), s.topic))
	s.create(1)
	s.add(s.producer(), 5, 0)
	s.awaitHalt("deleted and made again")
	s.run("source", "recopy", "in", "--yes")
	check.Equal(t, s.arrived()[0], []int{1, 3, 4, 5, 6, 7, 8})
}

func TestATopicHaltsAtARecordThatDoesNotFit(t *testing.T) {
	t.Parallel()
	s := newTopicSource(t, 1)
	p := s.producer()
	s.add(p, 2, 0)
	check.OK(t, p.ProduceSync(t.Context(), kgo.StringRecord("oops")).FirstErr())
	s.add(p, 1, 0)
	s.follow("", `tables: [{name: t, columns: "n:long"}]`)
	s.awaitHalt("table t refuses the record at offset 2 of partition 0", "logplayer table create t --dead-letters t_dead")
	s.run("table", "create", "t", "--dead-letters", "t_dead")
	check.Equal(t, s.arrived(), map[int32][]int{0: {0, 1, 2}})
	check.Contains(t, s.run("read"), "t_dead", "oops", `kafka_offset\":2`)
}

func TestATopicShowsItsLagWhileTheLogIsFull(t *testing.T) {
	t.Parallel()
	s := newTopicSource(t, 1)
	s.follow("", "log: {max_bytes: 1MiB}\ntargets: [{name: kv, url: 'bolt://kv'}]")
	s.run("wait", "--source", "in")
	s.run("target", "pause", "kv")
	p := s.producer()
	for range 40 {
		check.OK(t, p.ProduceSync(t.Context(), kgo.StringRecord(strings.Repeat("x", 100_000))).FirstErr())
	}
	check.Eventually(t, patience, "a lag of over 20", func() bool {
		return regexp.MustCompile(`"lag_records": ?[234]\d\b`).MatchString(s.run("status", "--json"))
	})
}

func TestTheSourcesPage(t *testing.T) {
	t.Parallel()
	s := &topicSource{T: t, topic: "clicks"}
	s.create(1)
	check.OK(t, s.producer().ProduceSync(t.Context(), kgo.StringRecord(`{"user":"ann","page":"/"}`)).FirstErr())
	check.Contains(t, pagetest.Run(t, "kafka-source.md", "localhost:9092", cluster.Addrs()), "[{'page': '/', 'kafka_offset': 0}]")
}

// addAt builds its batch by hand, since franz-go cannot produce a time after the year 2262.
func (s *topicSource) addAt(millis int64) {
	record := kmsg.Record{Value: []byte("{}")}
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	batch := kmsg.RecordBatch{Magic: 2, FirstTimestamp: millis, MaxTimestamp: millis, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, NumRecords: 1, Records: record.AppendTo(nil)}
	const afterLength, afterCRC = 12, 21
	encoded := batch.AppendTo(nil)
	batch.Length, batch.CRC = int32(len(encoded)-afterLength), int32(crc32.Checksum(encoded[afterCRC:], crc32.MakeTable(crc32.Castagnoli)))
	check.Eventually(s.T, patience, "a leader that takes the batch", func() bool {
		topic := check.Must(cluster.Admin.Metadata(s.Context(), s.topic)).Topics[s.topic]
		request := kmsg.NewPtrProduceRequest()
		request.Topics = []kmsg.ProduceRequestTopic{{Topic: s.topic, TopicID: topic.ID, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch.AppendTo(nil)}}}}
		response, err := request.RequestWith(s.Context(), cluster.Client.Broker(int(topic.Partitions[0].Leader)))
		return err == nil && response.Topics[0].Partitions[0].ErrorCode == 0
	})
}

func TestATopicsLateTimestampsAreKept(t *testing.T) {
	t.Parallel()
	s := &topicSource{T: t, topic: "late-timestamps"}
	check.Must(cluster.Admin.CreateTopic(t.Context(), 1, 3, map[string]*string{"message.timestamp.after.max.ms": new("9223372036854775807")}, s.topic))
	for _, millis := range []int64{1.7e12, 253_402_300_799_999, 1.7e15, -1} {
		s.addAt(millis)
	}
	s.follow("", "")
	s.arrived()
	check.Contains(t, s.run("read"),
		`{"kafka_timestamp":"2023-11-14T22:13:20.000Z","kafka_partition":0,"kafka_offset":0}`,
		`{"kafka_timestamp":"9999-12-31T23:59:59.999Z","kafka_partition":0,"kafka_offset":1}`,
		`{"kafka_partition":0,"kafka_offset":2,"kafka_headers":[{"key":"logplayer.timestamp","value":"1700000000000000"}]}`,
		`{"kafka_partition":0,"kafka_offset":3}`)
}
