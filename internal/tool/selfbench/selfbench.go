// Package selfbench is `logplayer bench`: delivery on the user's own disk and network, beside what
// those cost alone.
package selfbench

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/storage/disk"
	grpctarget "github.com/logplayer/logplayer/internal/target/grpc"
	"github.com/logplayer/logplayer/internal/tool/timing"
	"github.com/logplayer/logplayer/span"
)

const (
	mutations  = 10
	valueBytes = 1000
	// logBytes is all that a run keeps on the disk.
	logBytes       = "512MiB"
	syncBytes      = 256 << 20
	confirmTimeout = 15 * time.Second
)

// MaxSinks is how many sinks a transaction reaches.
const MaxSinks = mutations

// Options configure a run.
type Options struct {
	Binary string
	// Dir is on the disk to measure. The run makes a folder in it, and removes that.
	Dir string
	// Sinks are the addresses of running sinks. If there are none, the run starts one.
	Sinks []string
	// Each is how long each measure takes.
	Each time.Duration
	Out  io.Writer
}

type run struct {
	Options
	folder   string
	client   *client.Client
	producer *client.Producer
}

// Run measures, and prints a line for each figure.
func Run(ctx context.Context, opts Options) (err error) {
	r := &run{Options: opts}
	r.folder, err = os.MkdirTemp(opts.Dir, "logplayer-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(r.folder)) }()
	if len(r.Sinks) == 0 {
		sink := proc.New(r.Binary, "bench", "sink")
		if err := sink.Start(ctx); err != nil {
			return err
		}
		defer sink.Kill()
		r.Sinks = []string{sink.Addr}
	}
	for _, addr := range r.Sinks {
		if err := r.roundTrip(ctx, addr); err != nil {
			return err
		}
	}
	if err := r.sync(ctx); err != nil {
		return err
	}

	daemon, err := proc.StartDaemon(ctx, r.Binary, r.folder, r.Sinks, fmt.Sprintf("log: {name: bench-%s, max_bytes: %s}\n", rand.Text(), logBytes))
	if err != nil {
		return err
	}
	defer daemon.Kill()
	r.client, err = client.New(daemon.Addr, client.Options{})
	if err != nil {
		return err
	}
	defer r.client.Close()
	r.producer, err = r.client.Producer(ctx, client.ProducerOptions{})
	if err != nil {
		return err
	}
	return cmp.Or(r.deliver(ctx), r.producer.Close(ctx))
}

func (r *run) print(name string, figure any) { fmt.Fprintf(r.Out, "%-44s %v\n", name, figure) }

// repeat times one step after another.
func (r *run) repeat(ctx context.Context, name string, step func() error) error {
	var times timing.Times
	for start := time.Now(); len(times) == 0 || time.Since(start) < r.Each; {
		began := time.Now()
		if err := step(); err != nil || ctx.Err() != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		times = append(times, time.Since(began))
	}
	r.print(name, times)
	return nil
}

func (r *run) roundTrip(ctx context.Context, addr string) error {
	conn, err := grpctarget.Store(addr).Connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	return r.repeat(ctx, "gRPC round trip to "+addr, func() error {
		pos, err := conn.Position(ctx, probeLog)
		if err == nil && pos != probePosition {
			return fmt.Errorf("the shard at %s is not a sink, and would keep what it is sent. Start one: logplayer bench sink --listen ADDR", addr)
		}
		return rpc.Unreachable("shard", addr, err)
	})
}

func (r *run) sync(ctx context.Context) error {
	folder, err := disk.Lock(r.folder)
	if err != nil {
		return err
	}
	defer folder.Close()
	file, err := folder.Create("sync")
	if err != nil {
		return err
	}
	data, offset := random(mutations*valueBytes), int64(0)
	err = r.repeat(ctx, "Append and sync 10 KB to a plain file", func() error {
		if offset > syncBytes {
			if err := file.Truncate(0); err != nil {
				return err
			}
			offset = 0
		}
		offset += int64(len(data))
		return disk.Write(file, data, offset-int64(len(data)))
	})
	return errors.Join(err, file.Close(), folder.Remove("sync"))
}

func random(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.Read(b) // never fails
	return b
}

func (r *run) deliver(ctx context.Context) error {
	var transaction []span.Mutation
	for value := range slices.Chunk(random(mutations*valueBytes), valueBytes) {
		transaction = append(transaction, span.Put("bench", nil, value).InPartition(uint64(len(transaction))))
	}
	var index uint64
	queue := func() error { _, err := r.producer.Append(ctx, transaction...); return err }
	flush := func() (err error) { index, err = r.producer.Flush(ctx); return err }
	wait := func() error {
		ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
		defer cancel()
		err := r.client.Wait(ctx, index)
		if errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("one of the sinks %v has not confirmed for %v", r.Sinks, confirmTimeout)
		}
		return err
	}
	if err := sequence(queue, flush, wait)(); err != nil { // the daemon connects
		return err
	}
	if err := r.repeat(ctx, "10 KB transaction durable in the log", sequence(queue, flush)); err != nil {
		return err
	}
	if err := r.repeat(ctx, "10 KB transaction confirmed by every sink", sequence(queue, flush, wait)); err != nil {
		return err
	}
	start, count := time.Now(), 0.0
	for ; count == 0 || time.Since(start) < r.Each; count += mutations {
		if err := queue(); err != nil {
			return err
		}
	}
	if err := sequence(flush, wait)(); err != nil {
		return err
	}
	rate := count / time.Since(start).Seconds()
	r.print("1 KB mutations delivered", fmt.Sprintf("%.0f a second, %.0f MB/s", rate, rate*valueBytes/1e6))
	return nil
}

func sequence(steps ...func() error) func() error {
	return func() (err error) {
		for i := 0; i < len(steps) && err == nil; i++ {
			err = steps[i]()
		}
		return err
	}
}
