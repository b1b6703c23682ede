package client_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/daemontest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// An orderly store counts each stream's records, and notes any that is not its next.
type orderly struct {
	mu        sync.Mutex
	positions map[string]span.Position
	next      map[int64]int32
	wrong     []string
	held      atomic.Bool
}

func (o *orderly) Position(_ context.Context, log string) (span.Position, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.positions[log], nil
}

func (o *orderly) Apply(_ context.Context, log string, s span.Span) error {
	if log == "node-1" {
		time.Sleep(200 * time.Millisecond) // so that a stream which did not wait would overtake itself
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.held.Load() {
		return context.DeadlineExceeded
	} else if o.positions[log] != s.From() {
		return shard.ErrMoved
	}
	for e := range s.Entries() {
		for m := range e.Mutations() {
			var record durationpb.Duration
			if err := proto.Unmarshal(m.Value(), &record); err != nil || record.GetNanos() != o.next[record.GetSeconds()] {
				o.wrong = append(o.wrong, fmt.Sprint(log, &record, err))
			}
			o.next[record.GetSeconds()]++
		}
	}
	o.positions[log] = s.To()
	return nil
}

type fleet struct {
	t      *testing.T
	store  *orderly
	nodes  []*daemontest.Daemon
	client *client.Client
	schema uint64
}

func startFleet(t *testing.T, more string) *fleet {
	f := &fleet{t: t, store: &orderly{positions: map[string]span.Position{}, next: map[int64]int32{}}}
	listener, served := check.Must(rpc.Listen("127.0.0.1:0", false)), make(chan error)
	go func() { served <- shard.Serve(t.Context(), listener, f.store, shard.Options{}) }()
	t.Cleanup(func() { check.OK(t, <-served) })
	var addrs []string
	for i := range 3 {
		f.nodes = append(f.nodes, daemontest.Start(t, fmt.Sprintf("log: {name: node-%d}\ntables: [{name: t, columns: 'seconds:long,nanos:integer'}]\n"+
			"targets: [{name: store, url: 'grpc://%v'}]\n%s", i, listener.Addr(), more)))
		addrs = append(addrs, f.nodes[i].Config.Listen)
	}
	f.client = connect(t, strings.Join(addrs, ","), client.Options{})
	f.schema = check.Must(f.client.BindMessage(t.Context(), "t", new(durationpb.Duration).ProtoReflect().Descriptor()))
	return f
}

func (f *fleet) record(stream, n int) span.Mutation {
	return span.Put("t", nil, check.Must(proto.Marshal(&durationpb.Duration{Seconds: int64(stream), Nanos: int32(n)}))).WithSchema(f.schema)
}

func (f *fleet) load(node int) *pb.GetLoadResponse {
	conn := check.Must(rpc.Dial(f.nodes[node].Config.Listen))
	defer conn.Close()
	return check.Must(pb.NewLogClient(conn).GetLoad(f.t.Context(), new(pb.GetLoadRequest)))
}

func (f *fleet) drain(ctx context.Context, node int, cancel bool) error {
	conn := check.Must(rpc.Dial(f.nodes[node].Config.Listen))
	defer conn.Close()
	_, err := pb.NewAdminClient(conn).Drain(ctx, &pb.DrainRequest{Cancel: cancel})
	return err
}

func TestAPoolGrowsAndShrinksUnderItsStreams(t *testing.T) {
	const streams = 200
	f := startFleet(t, "")
	f.nodes[1].Stop()
	f.nodes[2].Stop()
	var running sync.WaitGroup
	var done atomic.Bool
	sent := make([]int32, streams)
	// All open before any sends, so that where they go does not depend on the machine's speed.
	begin := func(from, to int) {
		opened := make(chan struct{})
		defer close(opened)
		for stream := from; stream < to; stream++ {
			p := open(t, f.client, client.ProducerOptions{})
			running.Go(func() {
				<-opened
				var err error
				for ; err == nil && !done.Load(); sent[stream]++ {
					_, err = p.Append(t.Context(), f.record(stream, int(sent[stream])))
					time.Sleep(100 * time.Millisecond)
				}
				if err != nil || p.Wait(t.Context()) != nil || p.Progress().Number != uint64(sent[stream]) {
					t.Errorf("stream %d: %v, %v", stream, err, p.Close(t.Context()))
				}
			})
		}
	}
	begin(0, streams/2)
	f.nodes[1].Restart(t)
	f.nodes[2].Restart(t)
	check.Eventually(t, time.Minute, "both new nodes in use", func() bool {
		probe := open(t, f.client, client.ProducerOptions{})
		defer probe.Close(t.Context())
		return f.load(1).GetStreams()+f.load(2).GetStreams() > 0
	})
	begin(streams/2, streams)
	if hot, one, two := f.load(0).GetStreams(), f.load(1).GetStreams(), f.load(2).GetStreams(); hot > streams/2+10 || min(one, two) < 10 {
		t.Errorf("the nodes have %d, %d and %d streams", hot, one, two)
	}
	check.Eventually(t, time.Minute, "a record of every stream", func() bool {
		f.store.mu.Lock()
		defer f.store.mu.Unlock()
		return len(f.store.next) == streams
	})
	f.nodes[2].Restart(t) // its streams wait for it
	for _, node := range []int{1, 2} {
		check.OK(t, f.drain(t.Context(), node, false))
		f.nodes[node].Stop()
	}
	check.Eventually(t, time.Minute, "all streams on one node", func() bool { return f.load(0).GetStreams() == streams })
	done.Store(true)
	running.Wait()
	check.Equal(t, f.store.wrong, nil)
	for stream, n := range sent {
		check.Equal(t, f.store.next[int64(stream)], n)
	}
}

func TestNewStreamsAvoidANodeThatOneStreamKeepsBusy(t *testing.T) {
	f := startFleet(t, "")
	f.store.held.Store(true)
	flood := open(t, f.client, client.ProducerOptions{Name: "flood"})
	check.Must(flood.Append(t.Context(), span.Put("other", nil, make([]byte, 8<<20))))
	check.Must(flood.Flush(t.Context()))
	for range 30 {
		open(t, f.client, client.ProducerOptions{})
	}
	check.Equal(t, f.load(0).GetStreams(), 1)
}

func TestADrainWaitsForDeliveryAndNamedProducersStay(t *testing.T) {
	f := startFleet(t, "pool: {first: node-1}")
	named := open(t, f.client, client.ProducerOptions{Name: "named"})
	f.store.held.Store(true)
	check.Must(named.Append(t.Context(), f.record(0, 0)))
	check.Must(named.Flush(t.Context()))
	check.Equal(t, f.load(1).GetStreams(), 1)
	_, err := connect(t, f.nodes[0].Config.Listen, client.Options{}).Producer(t.Context(), client.ProducerOptions{Name: "named"})
	check.Error(t, err, `named producers belong on the pool's first node, whose log is "node-1"`)

	brief, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	check.Error(t, f.drain(brief, 1, false), "DeadlineExceeded")
	f.store.held.Store(false)
	check.OK(t, f.drain(t.Context(), 1, false))
	check.Must(named.Append(t.Context(), f.record(0, 1)))
	check.Equal(t, f.load(0).GetStreams()+f.load(2).GetStreams(), 0)
	check.OK(t, f.drain(t.Context(), 1, true))
	check.OK(t, named.Wait(t.Context()))
	check.Equal(t, f.store.next[0], 2)
}

func TestANameStandsForAPool(t *testing.T) {
	f := startFleet(t, "")
	_, port, _ := strings.Cut(f.nodes[0].Config.Listen, ":")
	client.SetLookUp(t, func(string) []string { return []string{"127.0.0.1", "127.0.0.2"} })
	f.nodes[1].Config.Listen = "127.0.0.2:" + port
	f.nodes[1].Restart(t)
	c := connect(t, "dns:///pool.test:"+port, client.Options{})
	for range 2 {
		open(t, c, client.ProducerOptions{})
	}
	check.Equal(t, []uint64{f.load(0).GetStreams(), f.load(1).GetStreams()}, []uint64{1, 1})
	_, err := c.Producer(t.Context(), client.ProducerOptions{Name: "named"})
	check.Error(t, err, "need `pool.first`")
}

func TestADrainWaitsForOtherPlayersAndCanBeCalledOff(t *testing.T) {
	f := startFleet(t, "")
	targets := f.nodes[1].Config.Targets
	f.nodes[1].Config.Targets = nil
	f.nodes[1].Restart(t) // its hold stays, for a player that is not there yet
	f.nodes[0].Stop()
	f.nodes[2].Stop()
	p := open(t, f.client, client.ProducerOptions{})
	add := func(n int) {
		check.Must(p.Append(t.Context(), f.record(0, n)))
		check.Must(p.Flush(t.Context()))
	}
	add(0)
	f.nodes[0].Restart(t)
	brief, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	check.Error(t, f.drain(brief, 1, false), "DeadlineExceeded")
	check.OK(t, f.drain(t.Context(), 1, true))
	add(1)
	check.Equal(t, f.load(1).GetStreams(), 1)

	player := daemontest.Start(t, "log: {url: 'grpc://"+f.nodes[1].Config.Listen+"'}")
	player.Config.Targets = targets
	player.Restart(t)
	check.OK(t, f.drain(t.Context(), 1, false))
	add(2)
	check.OK(t, p.Wait(t.Context()))
	check.Equal(t, []any{f.store.next[0], f.store.wrong}, []any{int32(3), []string(nil)})
}
