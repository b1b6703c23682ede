package kafka_test

import (
	"fmt"
	"io"
	"math"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestABatchIsAppendedOnce(t *testing.T) {
	r := start(t, "", "")
	w := r.dial()
	check.Equal(t, w.produce("t", batchOf(0, 0, "0", "1"), nil).BaseOffset, 10_000_000)
	check.Equal(t, w.produce("t", batchOf(0, 2, "2"), nil).BaseOffset, 20_000_000)
	r.Restart(t)
	w = r.dial()
	check.Equal(t, w.produce("t", batchOf(0, 0, "0", "1"), nil).BaseOffset, -1)
	w.produce("t", batchOf(0, 4, "4"), kerr.OutOfOrderSequenceNumber, "starts at sequence number 4, where 3 comes next")
	w.produce("t", batchOf(0, 2, "2", "3"), nil) // as if the log had taken one of its two entries
	w.produce("t", batchOf(1, 4, "4"), kerr.OutOfOrderSequenceNumber, "where 0 comes next")
	w.produce("t", batchOf(1, 0, "4"), nil)
	w.produce("t", batchOf(0, 4, "9"), kerr.InvalidProducerEpoch, "gone on to epoch 1")
	check.Equal(t, r.log(), numbers(0, 1, 2, 3, 4))

	c := check.Must(client.New(r.Config.Listen, client.Options{}))
	defer c.Close()
	// These bytes are the stored form of version 1.
	check.Equal(t, check.Must(c.Progress(t.Context(), "kafka:42:0:t")).Checkpoint, []byte{1, 0, 1, 0, 0, 0, 1})
	_, err := c.Producer(t.Context(), client.ProducerOptions{Name: "kafka:42:0:t"})
	check.Error(t, err, "is the session of a Kafka or MQTT client")
}

func TestSequenceNumbersWrapAround(t *testing.T) {
	r := start(t, "", "")
	w := r.dial()
	for range 2 {
		w.produce("t", batchOf(0, math.MaxInt32, "0", "1"), nil)
		w.produce("t", batchOf(0, 1, "2"), nil)
	}
	check.Equal(t, r.log(), numbers(0, 1, 2))
}

func TestNoBatchPassesARefusedFirstOne(t *testing.T) {
	r := start(t, "", `tables: [{name: t, columns: "id:long"}]`)
	w := r.dial()
	refused := w.produce("t", batchOf(0, 0, `{"id":1}`, `{"id":"x"}`), kerr.InvalidRecord, `topic "t", record 2 of a batch: field "id"`)
	check.Equal(t, refused.ErrorRecords[0].RelativeOffset, 1)
	w.produce("t", batchOf(0, 2, `{"id":3}`), kerr.OutOfOrderSequenceNumber)
	w.produce("t", batchOf(1, 0, `{"id":3}`), nil)
	check.Equal(t, r.log(), []string{`t put  {"id":3}`})
}

func TestTwoConnectionsOfOneProducer(t *testing.T) {
	r := start(t, "", "")
	var senders sync.WaitGroup
	var want []int
	var requests []byte
	for i := range 300 {
		want = append(want, i)
		requests = append(requests, encode(requestOf("t", batchOf(0, int32(i), fmt.Sprint(i))))...)
	}
	for range 3 {
		w := r.dial()
		senders.Go(func() {
			check.Must(w.Write(requests))
			check.Must(0, w.Conn.(interface{ CloseWrite() error }).CloseWrite())
			check.Must(io.Copy(io.Discard, w))
		})
	}
	senders.Wait()
	check.Equal(t, r.log(), numbers(want...))
}
