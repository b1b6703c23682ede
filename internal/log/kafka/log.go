// Package kafka keeps a log in one partition of a Kafka topic, and saves its notes to a compacted topic
// beside it. docs/kafka.md says what it promises, and package partition has the rules that keep it.
//
// Any number of daemons read it, and Kafka's group membership chooses one of them to write. The log's id
// comes from the topic's, an entry's timeline is its record's leader epoch, and its index is its offset plus one.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/base/limit"
	driver "github.com/logplayer/logplayer/internal/driver/kafka"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/wal"
)

// A Log reads a log in Kafka. It implements txlog.Log.
type Log struct {
	Options
	*driver.Cluster
	// shared is for requests that are answered at once. A fetch may wait, and holds up its
	// connection meanwhile, so each reader has a client to itself.
	shared *kgo.Client
	idle   chan *kgo.Client
	// attempts are requests of the shared client that nobody waits for any more.
	attempts sync.WaitGroup

	history   atomic.Pointer[history]
	tail      atomic.Pointer[tail]
	deletion  atomic.Pointer[deletion]
	catalog   chan *catalog // holds one value, and acts as its lock
	retention atomic.Pointer[Retention]
	// These totals give the average number of bytes for each index.
	bytesRead, indexesRead atomic.Uint64
}

const maxIdle = 16

// Open returns a log without contacting a broker.
func Open(opts Options) (*Log, error) {
	cluster, err := opts.NewCluster(opts.Logger)
	if err != nil {
		return nil, err
	}
	l := &Log{Options: opts, Cluster: cluster, idle: make(chan *kgo.Client, maxIdle), catalog: make(chan *catalog, 1)}
	l.catalog <- new(catalog)
	// Without franz-go's own retries, the cause of a failure is not lost in them.
	l.shared, err = l.NewClient(kgo.RequestRetries(0))
	return l, err
}

// Close must come after all other calls have ended.
func (l *Log) Close() error {
	l.shared.Close()
	l.attempts.Wait()
	for len(l.idle) > 0 {
		(<-l.idle).Close()
	}
	return nil
}

func (l *Log) borrowClient() (*kgo.Client, error) {
	select {
	case client := <-l.idle:
		return client, nil
	default:
		return l.NewClient()
	}
}

func (l *Log) returnClient(client *kgo.Client) {
	select {
	case l.idle <- client:
	default:
		client.Close()
	}
}

var errTrimmedMeanwhile = errors.New("retention came between two requests")

// asUnavailable gives an error the code Unavailable, so that the caller tries again. An error that already has a code,
// or says that a position is not on the log, stays as it is.
func (l *Log) asUnavailable(err error) error {
	if _, coded := status.FromError(err); coded || errors.Is(err, wal.ErrNotOnLog) {
		return err
	}
	return rpc.Plain(status.Errorf(codes.Unavailable, "Kafka at %s: %v", l.URL.Brokers, err))
}

// Describe implements txlog.Log. The log's end is the index of a batch's notes, which is not an entry.
func (l *Log) Describe(ctx context.Context, index uint64) (txlog.Description, error) {
	_, d, err := l.describe(ctx, index)
	return d, err
}

func (l *Log) describe(ctx context.Context, index uint64) (v view, d txlog.Description, err error) {
	v, err = l.currentView(ctx, l.URL.Topic)
	if err != nil {
		return v, d, l.asUnavailable(err)
	}
	base, err := l.baseFor(ctx, v, index)
	if err == nil {
		d.LooseBase = base > 0
		d.Base, err = l.position(ctx, l.shared, v, base)
	}
	if err == nil {
		d.End, err = l.position(ctx, l.shared, v, uint64(v.end))
	}
	if err == nil && d.Base.Index() <= index && index <= d.End.Index() {
		d.At, err = l.position(ctx, l.shared, v, index)
	}
	if err == nil {
		d.Name, _, err = l.nameAndSchemas(ctx, v, 0)
	}
	if err == nil && d.LooseBase && index == d.Base.Index() && d.Base.Timeline() > 0 {
		d.MinBaseTimeline, err = l.minBaseEpoch(ctx, v, index)
		d.LooseBase = d.MinBaseTimeline < d.Base.Timeline()
	}
	if err != nil {
		return v, txlog.Description{}, l.asUnavailable(err)
	}
	return v, d, nil
}

// SetHolds implements txlog.Log. Kafka's retention cannot honour holds, so this only validates them.
func (l *Log) SetHolds(ctx context.Context, holds []txlog.Hold) error {
	for _, h := range holds {
		if err := limit.CheckName("hold", h.Name); err != nil {
			return status.Error(codes.InvalidArgument, err.Error())
		}
	}
	// A player sets many holds at once, at positions that it has just checked.
	if len(holds) != 1 || holds[0].At.IsEmpty() || holds[0].Release {
		return nil
	}
	_, d, err := l.describe(ctx, holds[0].At.Index())
	if at := holds[0].At; err == nil && (at.LogID() != d.End.LogID() || at.Index() > d.Base.Index() && at.Under(0) != d.At) {
		return fmt.Errorf("hold %q at %v: %w", holds[0].Name, at, wal.ErrNotOnLog)
	}
	return err
}
