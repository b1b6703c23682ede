package delivery

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/logplayer/logplayer/bench/internal/kafka"
	"github.com/logplayer/logplayer/bench/internal/logplayer"
	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/system"
	"github.com/logplayer/logplayer/bench/internal/usage"
	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/base/proc"
)

// lowRate is in records a second.
const lowRate = 200

// producer points Kafka's own benchmark at the daemon's listener, and at a broker that syncs.
func (r *run) producer(ctx context.Context) error {
	if r.Kafka == "" || !r.Judged {
		log.Print("kafka-producer-perf-test is left out, as with PEERS=no and in a smoke run")
		return nil
	}
	if err := r.warmKafka(ctx, standard); err != nil {
		return fmt.Errorf("warming Kafka: %w", err)
	}
	flood, paced := int(r.Flood.Seconds()*75_000), int(r.Paced.Seconds()*2*lowRate)
	for _, batches := range []struct {
		name string
		size int
	}{{"default", 16 << 10}, {"large", 1_000_000}} {
		test := kafka.PerfTest{Warm: flood / 2, Timed: flood, Size: kilobyte, Rate: -1, Properties: []string{fmt.Sprint("batch.size=", batches.size)}}
		own, broker, err := r.perfContest(ctx, "producer, "+batches.name+" batches", "MB/s", test, func(p kafka.PerfResult) float64 {
			return p.RecordsPerSecond * kilobyte / megabyte
		})
		if err != nil {
			return err
		}
		r.ratio("kafka-producer-perf-test, "+batches.name+" batches / Kafka, syncing", own.Median, broker.Median, report.AtLeast(1), report.AtLeast(1.5))
	}
	test := kafka.PerfTest{Warm: paced / 2, Timed: paced, Size: kilobyte, Rate: lowRate, Properties: []string{"linger.ms=0"}}
	own, broker, err := r.perfContest(ctx, "producer, p99", "ms at p99", test, func(p kafka.PerfResult) float64 { return max(p.P99Milliseconds, 1) })
	if err == nil {
		r.ratio("kafka-producer-perf-test at a low rate, p99: Kafka, syncing / LogPlayer", broker.Median, own.Median, report.AtLeast(1), report.AtLeast(3))
	}
	return err
}

// A perfServer is where the tool sends to in one turn.
type perfServer struct {
	addr, topic string
	count       func(context.Context) (records int, err error)
}

func (r *run) perfContest(ctx context.Context, measure, unit string, test kafka.PerfTest, figure func(kafka.PerfResult) float64) (own, broker *report.Series, err error) {
	c := r.contest(measure, unit)
	enter := func(name string, start func(context.Context, *system.Session) (perfServer, error)) *report.Series {
		var server perfServer
		sys := system.System{Name: name, Syncs: true, Start: func(ctx context.Context, s *system.Session) (err error) {
			server, err = start(ctx, s)
			return err
		}}
		return c.enter(name, func(series *report.Series) error {
			return sys.Run(ctx, r.Dir, system.Shape{Shards: 1, Size: kilobyte}, func(s *system.Session) error {
				result, u, err := r.perfTurn(ctx, s, server, test)
				if err != nil {
					return err
				}
				series.Add(u, figure(result))
				return checkSynced(sys, s)
			})
		})
	}
	own, broker = enter("LogPlayer", r.startListener), enter("Kafka, syncing", r.startTopic)
	return own, broker, c.play()
}

func (r *run) perfTurn(ctx context.Context, s *system.Session, server perfServer, test kafka.PerfTest) (result kafka.PerfResult, u usage.Usage, err error) {
	u, err = s.Processes.During(func() (err error) {
		result, err = test.Run(ctx, r.Kafka, server.addr, server.topic)
		return err
	})
	if err != nil {
		return result, u, err
	}
	stored, err := server.count(ctx)
	if sent := test.Warm + test.Timed; err == nil && stored != sent {
		err = fmt.Errorf("it has %d records of the %d that were sent", stored, sent)
	}
	return result, u, err
}

func (r *run) startTopic(ctx context.Context, s *system.Session) (perfServer, error) {
	topic, err := r.broker.NewTopic(ctx, s, true)
	return perfServer{r.broker.Addr(), topic, func(ctx context.Context) (int, error) { return r.broker.Count(ctx, topic) }}, err
}

func (r *run) startListener(ctx context.Context, s *system.Session) (perfServer, error) {
	addrs, err := proc.FreeAddrs(1)
	if err != nil {
		return perfServer{}, err
	}
	path := filepath.Join(s.Dir, "logplayer.yaml")
	if err := os.WriteFile(path, fmt.Appendf(nil, "log: {max_bytes: 1TiB}\nkafka: %s\n", addrs[0]), 0o600); err != nil {
		return perfServer{}, err
	}
	daemon := proc.New(string(r.LogPlayer), "serve", "--config", path)
	if err := daemon.Start(ctx); err != nil {
		return perfServer{}, err
	}
	s.DeferStop(daemon.Kill)
	s.Processes.Server, s.LogFiles = daemon.Pid(), []string{logplayer.Segments(s.Dir)}
	return perfServer{addrs[0], "records", func(ctx context.Context) (int, error) { return countMutations(ctx, daemon.Addr) }}, nil
}

func countMutations(ctx context.Context, addr string) (n int, err error) {
	c, err := client.New(addr, client.Options{})
	if err != nil {
		return 0, err
	}
	defer c.Close()
	for e, err := range c.Read(ctx, client.ReadOptions{}) {
		if err != nil {
			return n, err
		}
		for range e.Mutations() {
			n++
		}
	}
	return n, nil
}
