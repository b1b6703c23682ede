package client_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/daemontest"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/span"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func connect(t *testing.T, addr string, opts client.Options) *client.Client {
	c := check.Must(client.New(addr, opts))
	t.Cleanup(func() { c.Close() })
	return c
}

func start(t *testing.T, yaml string) (*daemontest.Daemon, *client.Client) {
	d := daemontest.Start(t, yaml)
	return d, connect(t, d.Config.Listen, client.Options{})
}

func open(t *testing.T, c *client.Client, opts client.ProducerOptions) *client.Producer {
	p, err := c.Producer(t.Context(), opts)
	check.OK(t, err)
	t.Cleanup(func() { _ = p.Close(t.Context()) }) // t's context has ended by then
	return p
}

// count appends the values after+1 to last, and flushes.
func count(t *testing.T, p *client.Producer, after, last uint64) error {
	for _, value := range spantest.Count(after, last) {
		if _, err := p.AppendWithCheckpoint(t.Context(), []byte("at "+value), span.Put("t", []byte(value), []byte(value))); err != nil {
			return err
		}
	}
	_, err := p.Flush(t.Context())
	return err
}

func read(t *testing.T, c *client.Client, opts client.ReadOptions) (values []string, err error) {
	for e, err := range c.Read(t.Context(), opts) {
		if err != nil {
			return values, err
		}
		for m := range e.Mutations() {
			values = append(values, string(m.Value()))
		}
	}
	return values, nil
}

// flakyProxy passes on a few hundred bytes of responses, and then drops the connection.
func flakyProxy(t *testing.T, addr string, drops *atomic.Int64) string {
	listener := check.Must(net.Listen("tcp", "127.0.0.1:0"))
	var wg sync.WaitGroup
	t.Cleanup(func() { listener.Close(); wg.Wait() })
	wg.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far := check.Must(net.Dial("tcp", addr))
			wg.Go(func() { _, _ = io.Copy(far, near); far.Close() })
			wg.Go(func() { _, _ = io.CopyN(near, far, 300+rand.Int64N(600)); drops.Add(1); near.Close() })
		}
	})
	return listener.Addr().String()
}

func TestLostAcknowledgementsAppendNothingTwice(t *testing.T) {
	d, direct := start(t, "")
	var drops atomic.Int64
	var acknowledged []uint64
	p := open(t, connect(t, flakyProxy(t, d.Config.Listen, &drops), client.Options{}), client.ProducerOptions{
		MaxBuffered: 500, Acknowledged: func(p client.Progress) { acknowledged = append(acknowledged, p.Number) },
	})
	check.OK(t, count(t, p, 0, 2000))
	check.OK(t, p.Close(t.Context()))
	check.Equal(t, check.Must(read(t, direct, client.ReadOptions{})), spantest.Count(0, 2000))
	check.Equal(t, acknowledged[len(acknowledged)-1], 2000)
	if drops.Load() < 5 {
		t.Fatalf("only %d connections were dropped", drops.Load())
	}
}

func TestProducerAndFollowerGoOnThroughRestarts(t *testing.T) {
	d, c := start(t, "targets: [{name: kv, url: bolt://kv}]")
	p := open(t, c, client.ProducerOptions{MaxBuffered: 1000})
	var wg sync.WaitGroup
	var followed []string
	var errs [3]error
	wg.Go(func() { errs[0] = count(t, p, 0, 3000) })
	wg.Go(func() { followed, errs[1] = read(t, c, client.ReadOptions{Follow: true, To: 3000}) })
	wg.Go(func() { errs[2] = c.Wait(t.Context(), 3000) })
	for i := range uint64(3) {
		check.Eventually(t, time.Minute, "progress", func() bool { return p.Progress().Number > 500*i })
		d.Restart(t)
	}
	wg.Wait()
	check.Equal(t, errs, [3]error{})
	check.Equal(t, followed, spantest.Count(0, 3000))
}

func TestNamedProducerResumesAndEndsItsPredecessor(t *testing.T) {
	_, c := start(t, "")
	first := open(t, c, client.ProducerOptions{Name: "import"})
	check.OK(t, count(t, first, 0, 3))
	want := client.Progress{Number: 3, Index: 3, Checkpoint: []byte("at 3")}
	check.Equal(t, check.Must(c.Progress(t.Context(), "import")), want)

	second := open(t, c, client.ProducerOptions{Name: "import"})
	check.Equal(t, second.Progress(), want)
	check.Error(t, count(t, first, 3, 4), "another process", `"import"`)
	check.Equal(t, check.Must(second.Append(t.Context())), 4)
	check.OK(t, second.Close(t.Context()))
	check.Equal(t, second.Progress(), client.Progress{Number: 4, Index: 4, Checkpoint: []byte("at 3")})
	_, err := second.Append(t.Context())
	check.Equal(t, err, client.ErrClosed)
}

func TestProducerNoticesALogThatWasReplaced(t *testing.T) {
	d, c := start(t, "")
	p := open(t, c, client.ProducerOptions{})
	check.OK(t, count(t, p, 0, 3))
	d.Stop()
	check.OK(t, os.RemoveAll(d.Config.Data))
	d.Restart(t)
	check.Error(t, count(t, p, 3, 4), "does not know producer")
	check.Equal(t, p.Progress().Number, 3)
}

func TestBufferIsBoundedAndAnOutageEnds(t *testing.T) {
	d := daemontest.Start(t, "")
	p := open(t, connect(t, d.Config.Listen, client.Options{ReconnectFor: 300 * time.Millisecond}), client.ProducerOptions{MaxBuffered: 10_000})
	d.Stop()
	var queued uint64
	for {
		number, err := p.Append(t.Context(), span.Put("t", nil, make([]byte, 900)))
		if err != nil {
			check.Error(t, err, "has been away for 300ms")
			break
		}
		queued = number
	}
	check.Equal(t, queued <= 10, true)
	_, err := connect(t, d.Config.Listen, client.Options{}).Producer(t.Context(), client.ProducerOptions{})
	check.Error(t, err, "cannot reach the daemon at "+d.Config.Listen, "connection refused")
}

func TestBadTransactionLeavesTheProducerUsable(t *testing.T) {
	_, c := start(t, "")
	p := open(t, c, client.ProducerOptions{})
	_, err := p.Append(t.Context(), span.Put("", nil, nil))
	check.Error(t, err, "no table")
	_, err = p.AppendWithCheckpoint(t.Context(), make([]byte, 64<<10+1))
	check.Error(t, err, "64 KiB")
	check.OK(t, count(t, p, 0, 1))
	check.Equal(t, p.Progress().Number, 1)
}

func TestReadRanges(t *testing.T) {
	_, c := start(t, "")
	check.OK(t, count(t, open(t, c, client.ProducerOptions{}), 0, 9))
	for _, r := range []struct{ from, to, wantAfter, wantTo uint64 }{{0, 0, 0, 9}, {1, 1, 0, 1}, {4, 6, 3, 6}, {9, 20, 8, 9}, {10, 0, 0, 0}, {30, 0, 0, 0}} {
		check.Equal(t, check.Must(read(t, c, client.ReadOptions{From: r.from, To: r.to})), spantest.Count(r.wantAfter, r.wantTo))
	}
	var parts int
	for i := range uint32(3) {
		parts += len(check.Must(read(t, c, client.ReadOptions{Selector: check.Must(span.NewSelector(nil, i, 3))})))
	}
	check.Equal(t, parts, 9)
}

func TestHoldKeepsEntriesAndATrimmedReadIsAnError(t *testing.T) {
	_, c := start(t, "log: {max_bytes: 1MiB}")
	p := open(t, c, client.ProducerOptions{})
	check.OK(t, c.Hold(t.Context(), "report", 0))
	for i := range 20 {
		check.Must(p.Append(t.Context(), span.Put("t", nil, bytes.Repeat(fmt.Append(nil, i%10), 100<<10))))
	}
	check.Eventually(t, time.Minute, "a full log", func() bool { return p.Progress().Number >= 8 })
	check.Equal(t, len(check.Must(read(t, c, client.ReadOptions{From: 1, To: 8}))), 8)

	check.OK(t, c.Release(t.Context(), "report"))
	check.Equal(t, check.Must(p.Flush(t.Context())), 20)
	_, err := read(t, c, client.ReadOptions{From: 1})
	check.Error(t, err, "entry 1 is trimmed")
	check.Error(t, c.Hold(t.Context(), "report", 0), "entry 1 is trimmed")
	check.Error(t, c.Hold(t.Context(), "report", 21), "past the log's end")
}

func TestWaitEndsWithItsContext(t *testing.T) {
	_, c := start(t, "")
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	check.Equal(t, c.Wait(ctx, 1), context.DeadlineExceeded)
}
