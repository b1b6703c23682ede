package kafka_test

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/daemontest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type rig struct {
	testing.TB
	*daemontest.Daemon
	addr string
}

// start is given more keys of the `kafka` section, and the rest of the config.
func start(t testing.TB, keys, rest string) *rig {
	addr := check.Must(proc.FreeAddrs(1))[0]
	return &rig{t, daemontest.Start(t, fmt.Sprintf("kafka: {listen: %q, %s}\n%s", addr, keys, rest)), addr}
}

func (r *rig) producer(options ...kgo.Opt) *kgo.Client {
	p := check.Must(kgo.NewClient(append(options, kgo.SeedBrokers(r.addr), kgo.ProducerLinger(0), kgo.MetadataMinAge(10*time.Millisecond))...))
	r.Cleanup(p.Close)
	return p
}

var noon = time.Date(2026, 1, 2, 12, 0, 0, 5e6, time.UTC)

const atNoon = `"kafka_timestamp":"2026-01-02T12:00:00.005Z"`

func (r *rig) send(p *kgo.Client, record kgo.Record) error {
	record.Timestamp = noon
	return p.ProduceSync(r.Context(), &record).FirstErr()
}

// log returns each mutation as its table, op, key and value.
func (r *rig) log() (lines []string) {
	c := check.Must(client.New(r.Config.Listen, client.Options{}))
	defer c.Close()
	for e, err := range c.Read(r.Context(), client.ReadOptions{}) {
		check.OK(r, err)
		for m := range e.Mutations() {
			lines = append(lines, fmt.Sprintf("%s %v %s %s", m.Table(), m.Op(), m.Key(), m.Value()))
		}
	}
	return lines
}

// A wire is a connection that sends just what it is told to.
type wire struct {
	testing.TB
	net.Conn
}

func (r *rig) dial() wire {
	conn := check.Must(net.Dial("tcp", r.addr))
	r.Cleanup(func() { conn.Close() })
	check.OK(r, conn.SetDeadline(time.Now().Add(time.Minute)))
	return wire{r, conn}
}

func encode(request kmsg.Request) []byte {
	return new(kmsg.RequestFormatter).AppendRequest(nil, request, 7)
}

func (w wire) ask(request kmsg.Request) (kmsg.Response, error) {
	check.Must(w.Write(encode(request)))
	var head [8]byte
	if _, err := io.ReadFull(w, head[:]); err != nil {
		return nil, err
	}
	body := make([]byte, binary.BigEndian.Uint32(head[:])-4)
	check.Must(io.ReadFull(w, body))
	response := request.ResponseKind()
	if response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16() {
		body = body[1:]
	}
	return response, response.ReadFrom(body)
}

// batchOf has no timestamps.
func batchOf(epoch int16, first int32, values ...string) kmsg.RecordBatch {
	b := kmsg.RecordBatch{Magic: 2, ProducerID: 42, ProducerEpoch: epoch, FirstSequence: first, NumRecords: int32(len(values)), FirstTimestamp: -1}
	for i, value := range values {
		record := kmsg.Record{OffsetDelta: int32(i), Value: []byte(value)}
		record.Length = int32(len(record.AppendTo(nil)) - 1)
		b.Records = record.AppendTo(b.Records)
	}
	return b
}

func requestOf(topic string, b kmsg.RecordBatch) *kmsg.ProduceRequest {
	b.Length = int32(len(b.AppendTo(nil)) - 12)
	b.CRC = int32(crc32.Checksum(b.AppendTo(nil)[21:], crc32.MakeTable(crc32.Castagnoli)))
	return &kmsg.ProduceRequest{Version: 9, Acks: -1, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: b.AppendTo(nil)}}},
	}}
}

// produce expects an error, which may be nil, with some parts of its message.
func (w wire) produce(topic string, b kmsg.RecordBatch, want *kerr.Error, parts ...string) kmsg.ProduceResponseTopicPartition {
	w.Helper()
	result := check.Must(w.ask(requestOf(topic, b))).(*kmsg.ProduceResponse).Topics[0].Partitions[0]
	if want == nil && result.ErrorMessage != nil {
		w.Fatal(*result.ErrorMessage)
	}
	check.Equal(w, kerr.TypedErrorForCode(result.ErrorCode), want)
	if want != nil {
		check.Contains(w, *result.ErrorMessage, parts...)
	}
	return result
}

// numbers returns what the log has for some values of the topic t.
func numbers(values ...int) (lines []string) {
	for _, value := range values {
		lines = append(lines, fmt.Sprintf(`t put  {"value":"%d"}`, value))
	}
	return lines
}
