//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

// A load appends numbered transactions. Each touches every shard with three mutations: an add,
// which shows loss and repetition; a put to one key, which shows a late arrival; and a record with
// no key, which shows the order of the log.
type load struct {
	cluster
	producer *client.Producer
	stop     func()
	sent     int
	err      error
}

func (c cluster) startLoad() *load {
	connection := check.Must(client.New(c.Daemon.Addr, client.Options{ReconnectFor: 5 * time.Minute}))
	c.t.Cleanup(func() { connection.Close() })
	l := &load{cluster: c, producer: check.Must(connection.Producer(c.t.Context(), client.ProducerOptions{MaxBuffered: 256 << 10}))}
	ctx, cancel := context.WithCancel(c.t.Context())
	var wg sync.WaitGroup
	l.stop = func() { cancel(); wg.Wait() }
	wg.Go(func() {
		for ctx.Err() == nil {
			var mutations []span.Mutation
			value := fmt.Append(nil, l.sent+1)
			for p := range uint64(len(c.Shards)) {
				mutations = append(mutations, span.Add("count", []byte("k"), 1).InPartition(p),
					span.Put("latest", []byte("k"), value).InPartition(p), span.Put("order", nil, value).InPartition(p))
			}
			_, l.err = l.producer.Append(c.t.Context(), mutations...)
			if l.err != nil {
				return
			}
			l.sent++
			if l.sent%4 == 0 {
				time.Sleep(time.Millisecond)
			}
		}
	})
	return l
}

// advance waits until more has been acknowledged.
func (l *load) advance() {
	l.t.Helper()
	before := l.producer.Progress().Number
	check.Eventually(l.t, 2*time.Minute, "an acknowledgement", func() bool { return l.producer.Progress().Number > before })
}

// finish stops the load and checks every shard.
func (l *load) finish() {
	l.t.Helper()
	l.stop()
	check.OK(l.t, l.err)
	check.OK(l.t, l.producer.Close(l.t.Context()))
	l.run("wait", "--timeout", "5m")
	want := slices.Repeat([]string{strconv.Itoa(l.sent)}, 2)
	for i := range l.sent {
		want = append(want, strconv.Itoa(i+1))
	}
	for _, shard := range l.Shards {
		var got []string
		for _, r := range l.dump(shard) {
			got = append(got, string(r.Value))
		}
		check.Equal(l.t, got, want)
	}
	l.run("verify")
	l.t.Logf("%d transactions, each once on %d shards", l.sent, len(l.Shards))
}
