package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/bench/internal/kafka"
	"github.com/logplayer/logplayer/bench/internal/report"
	disk "github.com/logplayer/logplayer/bench/internal/system"
	"github.com/logplayer/logplayer/bench/internal/usage"
	"github.com/logplayer/logplayer/internal/testkit/connecttest"
)

// A topicRig is a source, one broker, and a Connect worker. Each feeder has a slot and topics of its own.
type topicRig struct {
	*rig
	broker  *kafka.Broker
	worker  *connecttest.Worker
	feeders []*feeder
	rows    int // of orders
}

// A feeder is a system that writes Debezium's format exactly once.
type feeder struct {
	*follower
	withSchemas   bool
	orders, marks *counter
}

// A counter reads a topic whose keys must count from 1.
type counter struct {
	client *kgo.Client
	last   int
}

func (c *counter) await(ctx context.Context, number int) error {
	for c.last < number {
		fetches := c.client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("waiting for record %d, after %d: %w", number, c.last, err)
		}
		for r := range fetches.RecordsAll() {
			c.last++
			if key := bytes.TrimRight(r.Key[bytes.LastIndexByte(r.Key, ':')+1:], "}"); string(key) != strconv.Itoa(c.last) {
				return fmt.Errorf("record %s came in place of %d", key, c.last)
			}
		}
	}
	return nil
}

// A connectSource is one of Debezium's connectors.
type connectSource struct {
	*topicRig
	*feeder
}

func (s connectSource) configure(ctx context.Context, tuning map[string]string) error {
	config, err := s.debeziumSource(s.slot, s.slot)
	if err != nil {
		return err
	}
	maps.Copy(config, tuning)
	config["exactly.once.support"], config["message.prefix.exclude.list"] = "required", ".*"
	for _, part := range []string{"key", "value"} {
		config[part+".converter"], config[part+".converter.schemas.enable"] = "org.apache.kafka.connect.json.JsonConverter", strconv.FormatBool(s.withSchemas)
	}
	return s.worker.Configure(ctx, s.slot, config)
}

func (s connectSource) copy(ctx context.Context) error {
	tuning := maps.Clone(sourceForRate)
	tuning["producer.override.compression.type"] = "lz4"
	if err := s.configure(ctx, tuning); err != nil {
		return err
	}
	_, err := s.connectedAt(ctx, s.follower)
	return err
}

func (s connectSource) start(ctx context.Context) error {
	return s.worker.SetRunning(ctx, s.slot, true)
}
func (s connectSource) stop(ctx context.Context) error {
	return s.worker.SetRunning(ctx, s.slot, false)
}

// intoTopics sets the Kafka target against Debezium on Connect, both with Debezium's format and in transactions.
func (r *run) intoTopics(ctx context.Context) error {
	if r.Debezium == "" || !r.Judged {
		log.Print("Debezium is left out, as with PEERS=no and in a smoke run")
		return nil
	}
	return r.withServers(ctx, inserts("", 0, 0).schema, nil, func(servers *rig) (err error) {
		g := &topicRig{rig: servers}
		defer func() { err = errors.Join(g.blame(err), g.close()) }()
		if err := g.open(ctx); err != nil {
			return err
		}
		bare, enveloped := g.feeders[:2], g.feeders[2:]
		rates, err := r.drainIntoTopics(ctx, g)
		if err != nil {
			return err
		}
		latencies, err := r.paceIntoTopics(ctx, g, bare)
		if err != nil {
			return err
		}
		r.ratio("Rows a second into a topic, without schemas / Debezium", rates[bare[0]].Median, rates[bare[1]].Median, report.AtLeast(2), report.AtLeast(4))
		r.ratio("Rows a second into a topic, with schemas / Debezium", rates[enveloped[0]].Median, rates[enveloped[1]].Median, report.AtLeast(2), report.AtLeast(4))
		r.ratio("Commit to consumer, median: Debezium / LogPlayer", latencies[1].Median, latencies[0].Median, report.AtLeast(1), report.AtLeast(5))
		r.ratio("Commit to consumer, p99: Debezium / LogPlayer", latencies[1].P99, latencies[0].P99, none, none)
		r.ratio("Peak memory: Connect / the daemon", max(rates[bare[1]].Usage.ServerMiB, rates[enveloped[1]].Usage.ServerMiB),
			max(rates[bare[0]].Usage.ServerMiB, rates[enveloped[0]].Usage.ServerMiB), report.AtLeast(5), none)
		return nil
	})
}

func (g *topicRig) open(ctx context.Context) (err error) {
	g.broker, err = kafka.Start(ctx, g.Kafka, g.dir)
	if err != nil {
		return err
	}
	g.worker, err = g.broker.StartExactlyOnceConnect(ctx, g.Debezium, g.dir)
	for i := 0; err == nil && i < 4; i++ {
		err = g.addFeeder(ctx, i%2 == 1, i >= 2)
	}
	// Debezium stores no place in the stream until it has had a change.
	for i := 0; err == nil && i < len(g.feeders); i++ {
		err = errors.Join(g.warmFeeder(ctx, g.feeders[i], 1), g.halt(ctx, g.feeders[i].follower))
	}
	return err
}

func (g *topicRig) addFeeder(ctx context.Context, isDebezium, withSchemas bool) (err error) {
	f := &feeder{follower: &follower{system: logPlayer, slot: fmt.Sprint("feeder", len(g.feeders))}, withSchemas: withSchemas, orders: new(counter), marks: new(counter)}
	g.feeders = append(g.feeders, f)
	orders, marks := f.slot+".public.orders", f.slot+".public.marks"
	if err := g.broker.CreateTopics(ctx, orders, marks); err != nil {
		return err
	}
	var ordersErr, marksErr error
	f.orders.client, ordersErr = g.broker.NewConsumer(orders)
	f.marks.client, marksErr = g.broker.NewConsumer(marks)
	if isDebezium {
		f.name, f.mover = "Debezium", connectSource{g, f}
	} else {
		f.daemon, err = g.newTopicDaemon(f)
		f.mover = f.daemon
	}
	if withSchemas {
		f.name += ", with schemas"
	}
	if err := errors.Join(err, ordersErr, marksErr); err != nil {
		return err
	}
	return f.copy(ctx)
}

func (g *topicRig) newTopicDaemon(f *feeder) (*daemon, error) {
	dir, err := os.MkdirTemp(g.dir, "daemon-")
	if err != nil {
		return nil, err
	}
	return g.daemonIn(dir, fmt.Sprintf("sources: [{name: bench, url: %q, slot: %s}]\n"+
		"targets: [{name: bus, url: 'kafka://%s/%[2]s.{schema}.{table}', format: debezium, placeholders: true, schemas: %[4]t}]\n",
		g.source.url(), f.slot, g.broker.Addr(), f.withSchemas))
}

func (g *topicRig) warmFeeder(ctx context.Context, f *feeder, marks int) error {
	for range marks {
		if err := g.mark(ctx); err != nil {
			return err
		}
		if err := f.marks.await(ctx, g.marks); err != nil {
			return err
		}
	}
	return nil
}

func (g *topicRig) close() error {
	for _, f := range g.feeders {
		for _, c := range []*counter{f.orders, f.marks} {
			if c.client != nil {
				c.client.Close()
			}
		}
		if f.daemon != nil {
			f.daemon.Kill()
		}
	}
	if g.worker != nil {
		g.worker.Kill()
	}
	if g.broker == nil {
		return nil
	}
	return g.broker.Stop()
}

func (g *topicRig) blame(err error) error {
	for _, f := range g.feeders {
		if err != nil && f.daemon != nil && f.daemon.Running() {
			return f.blame(err)
		}
	}
	if err != nil && g.worker != nil {
		return fmt.Errorf("%w\n%.8000s", err, g.worker.LastWords())
	}
	return err
}

// takeTurns starts each round one place further on. A feeder runs only in its turn.
func (g *topicRig) takeTurns(ctx context.Context, feeders []*feeder, round int, turn func(*feeder) error) error {
	for place := range feeders {
		f := feeders[(round+place)%len(feeders)]
		if err := disk.Quiet(g.dir); err != nil {
			return err
		}
		if _, err := g.resume(ctx, f.follower); err != nil {
			return err
		}
		if err := turn(f); err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
		if err := g.halt(ctx, f.follower); err != nil {
			return err
		}
	}
	return nil
}

// during returns what is used while work runs. The server is the daemon or Connect, and the receiver is the broker.
func (g *topicRig) during(f *feeder, work func() error) (usage.Usage, error) {
	processes := usage.Processes{Server: g.worker.Pid(), Receivers: []int{g.broker.Pid()}}
	if f.daemon != nil {
		processes.Server = f.daemon.Pid()
	}
	before, beforeErr := processes.Total()
	began, workErr := time.Now(), work()
	u, err := processes.Total()
	u.Seconds, u.ServerCPU, u.ReceiversCPU = time.Since(began).Seconds(), u.ServerCPU-before.ServerCPU, u.ReceiversCPU-before.ReceiversCPU
	return u, errors.Join(beforeErr, workErr, err)
}

// drainIntoTopics times each feeder from its last connection to the source until a consumer has every row. The first
// backlog only warms the JVMs.
func (r *run) drainIntoTopics(ctx context.Context, g *topicRig) (map[*feeder]*report.Series, error) {
	rates, rows := map[*feeder]*report.Series{}, r.Bulk/2
	for _, f := range g.feeders {
		rates[f] = r.New("into a topic, bulk", f.name, rowsPerSecond)
	}
	for round := range r.Rounds + 1 {
		if err := insertOrders(ctx, g.source, g.rows, rows, 1000); err != nil {
			return nil, err
		}
		g.rows += rows
		err := g.takeTurns(ctx, g.feeders, round, func(f *feeder) error {
			u, err := g.during(f, func() error { return f.orders.await(ctx, g.rows) })
			ended := time.Now()
			if err != nil || round == 0 {
				return err
			}
			connected, err := g.connectedAt(ctx, f.follower)
			rates[f].Add(u, float64(rows)/ended.Sub(connected).Seconds())
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return rates, nil
}

// paceIntoTopics is given LogPlayer's feeder and then Debezium's, and returns their series.
func (r *run) paceIntoTopics(ctx context.Context, g *topicRig, pair []*feeder) ([]*report.Series, error) {
	latencies := map[*feeder]*report.Series{}
	for _, f := range pair {
		latencies[f] = r.New("into a topic, commit to consumer", f.name, report.Milliseconds)
	}
	err := connectSource{g, pair[1]}.configure(ctx, sourceForLatency)
	for round := 0; err == nil && round < r.Rounds; round++ {
		untimed := warmMarks
		if round == 0 { // the JVMs stay up, and warm
			untimed = jvmWarmMarks
		}
		err = g.takeTurns(ctx, pair, round, func(f *feeder) error {
			if err := g.warmFeeder(ctx, f, untimed); err != nil {
				return err
			}
			trips := make([]trip, int(r.Paced.Seconds()*float64(r.Rate)))
			u, err := g.during(f, func() error { return g.pace(ctx, f.marks.await, trips) })
			var times []time.Duration
			for _, t := range trips {
				times = append(times, t.visible-t.committed)
			}
			latencies[f].AddTimes(u, times...)
			return err
		})
	}
	return []*report.Series{latencies[pair[0]], latencies[pair[1]]}, err
}
