package player_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/player"
	"github.com/logplayer/logplayer/internal/log/embedded"
	"github.com/logplayer/logplayer/internal/log/remote"
	logserver "github.com/logplayer/logplayer/internal/log/server"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/storage/disk"
	grpctarget "github.com/logplayer/logplayer/internal/target/grpc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/disktest"
	"github.com/logplayer/logplayer/internal/testkit/memstore"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/targetqueue"
	"github.com/logplayer/logplayer/wal"
)

// A rig is a log, a player and two shards, all talking gRPC under a fake clock. Shard i takes
// partition i/2. A synctest bubble fails the test if any goroutine is left at its end.
type rig struct {
	t      *testing.T
	player *player.Player
	shards []*shardRig
	queue  targetqueue.Options
	logged lines

	disk     *disktest.Disk
	maxBytes int64
	retain   time.Duration
	logLink  link
	log      *embedded.Log
	stream   *writer.Stream
	number   uint64
	stopLog  func()

	stopPlayer func()
	values     int
	want       [2][]string
}

type shardRig struct {
	memstore.Store
	link
	selector     span.Selector
	hold, paused bool
	remote       connector.Store
	stop         func()
}

// play runs a test on a rig that is up. The options run before it starts.
func play(t *testing.T, test func(*rig), options ...func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, disk: disktest.New(1), maxBytes: 1 << 30}
		for i := range uint32(2) {
			r.shards = append(r.shards, &shardRig{selector: check.Must(span.NewSelector(nil, i, 2)), hold: true})
		}
		for _, option := range options {
			option(r)
		}
		for _, s := range r.shards {
			r.startShard(s)
		}
		r.startLog()
		r.player, r.stopPlayer = r.startPlayer()
		r.until(time.Second, player.Live, player.Live)
		test(r)
	})
}

func smallLog(r *rig) { r.maxBytes = 16 << 10 }

// background runs f until the returned function is called, or the test ends.
func (r *rig) background(f func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { f(ctx) })
	stop = func() { cancel(); wg.Wait() }
	r.t.Cleanup(stop)
	return stop
}

func (r *rig) startShard(s *shardRig) {
	listener := s.listen()
	s.stop = r.background(func(ctx context.Context) {
		if err := shard.Serve(ctx, listener, &s.Store, shard.Options{}); err != nil {
			r.t.Error(err)
		}
	})
}

// startLog opens the log as after a crash.
func (r *rig) startLog() {
	log, err := embedded.Open("", wal.Options{
		MaxBytes: r.maxBytes, Retain: r.retain, Logger: slog.New(slog.DiscardHandler), Env: disk.Env{Folder: r.disk.Folder()},
	})
	check.OK(r.t, err)
	r.log, r.stream = log, check.Must(log.OpenStream("test", 0, 0, func(error) {}))
	r.number = r.stream.Number
	server := rpc.NewServer(rpc.MaxRequest)
	pb.RegisterLogServer(server, logserver.New(log))
	listener := r.logLink.listen()
	r.stopLog = r.background(func(ctx context.Context) {
		var wg sync.WaitGroup
		defer wg.Wait()
		wg.Go(func() { log.Run(ctx, nil) })
		if err := rpc.Serve(ctx, server, listener); err != nil {
			r.t.Error(err)
		}
	})
}

func (r *rig) targets() (targets []player.Target) {
	for i, s := range r.shards {
		if s.remote == nil {
			s.remote = grpctarget.Store("shard:1", s.dialer())
		}
		targets = append(targets, player.Target{Name: fmt.Sprint("kv-", i), Store: s.remote, Selector: s.selector, Hold: s.hold, Paused: s.paused})
	}
	return targets
}

func (r *rig) startPlayer(options ...func(*player.Player)) (*player.Player, func()) {
	conn := check.Must(rpc.Dial("log:1", r.logLink.dialer()))
	opts := player.Options{Log: remote.Over(conn), Remote: true, Logger: slog.New(slog.NewTextHandler(&r.logged, nil)), Queue: r.queue}
	p := player.New(opts)
	for _, option := range options {
		option(p)
	}
	check.OK(r.t, p.SetTargets(r.t.Context(), r.targets()))
	return p, r.background(func(ctx context.Context) {
		defer conn.Close()
		p.Run(ctx)
	})
}

// tryAppend appends one entry with a new value for each of the partitions.
func (r *rig) tryAppend(partitions ...int) error {
	var mutations []span.Mutation
	for _, p := range partitions {
		r.values++
		mutations = append(mutations, span.Put("t", nil, fmt.Append(nil, r.values)).InPartition(uint64(p)))
	}
	t := rpc.Transaction{Transaction: check.Must(span.NewTransaction(mutations...))}
	receipt, err := r.stream.Append(rpc.Batch{First: r.number + 1, Transactions: []rpc.Transaction{t}})
	if err != nil {
		return err
	}
	r.number++
	for i, p := range partitions {
		r.want[p] = append(r.want[p], string(mutations[i].Value()))
	}
	return r.log.Sync(receipt)
}

// append appends n such entries.
func (r *rig) append(n int, partitions ...int) {
	r.t.Helper()
	for range n {
		check.OK(r.t, r.tryAppend(partitions...))
	}
}

func (r *rig) status(i int) player.Status {
	statuses, _ := r.player.Status()
	return statuses[i]
}

// until waits for the targets to be in these states.
func (r *rig) until(limit time.Duration, states ...string) {
	r.t.Helper()
	check.Eventually(r.t, limit, fmt.Sprint("the states ", states), func() bool {
		return slices.Equal([]string{r.status(0).State, r.status(1).State}, states)
	})
}

func (r *rig) wait(limit time.Duration, names ...string) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return r.player.Wait(ctx, r.log.Info().End.Index(), names)
}

// checkDelivered waits for the shards, and compares all that they applied with what was appended.
func (r *rig) checkDelivered() {
	r.t.Helper()
	check.OK(r.t, r.wait(10*time.Minute))
	for i, s := range r.shards {
		check.Equal(r.t, s.State().Values, r.want[i])
		check.Equal(r.t, s.State().Position, r.log.Info().End.Under(s.selector.Fingerprint()))
	}
}

func isApply(s span.Span) bool { return !s.To().IsEmpty() }

func hang(ctx context.Context, _ span.Span, _ func() error) error {
	<-ctx.Done()
	return ctx.Err()
}

// slow makes commits take a while, and give up if they are called off.
func slow(d time.Duration) memstore.Hook {
	return func(ctx context.Context, s span.Span, call func() error) error {
		if isApply(s) {
			select {
			case <-time.After(d):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return call()
	}
}
