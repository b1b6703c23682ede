package postgres

import (
	"context"
	"errors"
	"log"
	"maps"
	"time"

	"github.com/logplayer/logplayer/bench/internal/kafka"
	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/internal/testkit/connecttest"
)

var debezium = system{name: "Debezium and its JDBC sink"}

// A connectPipeline is Debezium's source, a broker that does not sync, and Debezium's sink.
type connectPipeline struct {
	*rig
	follower *follower
	broker   *kafka.Broker
	worker   *connecttest.Worker
}

// These are each side's settings for a backlog, and those that differ for latency.
var (
	sourceForRate = map[string]string{
		"max.batch.size": "16384", "max.queue.size": "65536", "poll.interval.ms": "10",
		"producer.override.batch.size": "1000000", "producer.override.linger.ms": "50",
	}
	sinkForRate = map[string]string{
		"batch.size": "10000", "consumer.override.max.poll.records": "10000", "consumer.override.max.partition.fetch.bytes": "16000000",
		"dialect.postgres.unnest.insert.enabled": "true",
	}
	sourceForLatency = map[string]string{"poll.interval.ms": "1", "producer.override.linger.ms": "0"}
)

func (p *connectPipeline) configure(ctx context.Context, sourceTuning, sinkTuning map[string]string) error {
	source, sourceErr := p.debeziumSource("bench", p.follower.slot)
	sink, sinkErr := connecttest.PostgresSink(p.follower.target.url(), "bench", p.tables)
	if err := errors.Join(sourceErr, sinkErr); err != nil {
		return err
	}
	sink["connection.url"] += "?reWriteBatchedInserts=true"
	// Without the envelope, each record's JSON and its schema are a fraction of the size.
	source["transforms"], source["transforms.row.type"] = "row", "io.debezium.transforms.ExtractNewRecordState"
	maps.Copy(source, sourceTuning)
	maps.Copy(sink, sinkTuning)
	return errors.Join(p.worker.Configure(ctx, "sink", sink), p.worker.Configure(ctx, "source", source))
}

// debeziumSource returns the config of a connector that writes each table to the topic PREFIX.public.TABLE.
func (g *rig) debeziumSource(prefix, slot string) (map[string]string, error) {
	source, err := connecttest.PostgresSource(g.source.url(), prefix, slot)
	if err == nil {
		source["snapshot.mode"], source["publication.name"] = "no_data", "everything"
	}
	return source, err
}

func (p *connectPipeline) topics() (names []string) {
	for _, table := range p.tables {
		names = append(names, "bench.public."+table)
	}
	return names
}

// copy has nothing to copy, since the tables begin empty.
func (p *connectPipeline) copy(ctx context.Context) (err error) {
	p.broker, err = kafka.Start(ctx, p.Kafka, p.dir)
	if err != nil {
		return err
	}
	if err := p.broker.CreateTopics(ctx, p.topics()...); err != nil {
		return err
	}
	p.worker, err = p.broker.StartConnect(ctx, p.Debezium, p.dir)
	if err != nil {
		return err
	}
	if err := p.configure(ctx, sourceForRate, sinkForRate); err != nil {
		return err
	}
	_, err = p.connectedAt(ctx, p.follower)
	return err
}

func (p *connectPipeline) start(ctx context.Context) error {
	return p.worker.SetRunning(ctx, "source", true)
}

func (p *connectPipeline) stop(ctx context.Context) error {
	return p.worker.SetRunning(ctx, "source", false)
}

func (p *connectPipeline) remove() error {
	if p.worker != nil {
		p.worker.Kill()
	}
	if p.broker != nil {
		return p.broker.Stop()
	}
	return nil
}

// againstDebezium has both systems stay up from round to round, so that the JVMs are warm after a first backlog that is not counted.
func (r *run) againstDebezium(ctx context.Context) error {
	if r.Debezium == "" || !r.Judged {
		log.Print("Debezium is left out, as with PEERS=no and in a smoke run")
		return nil
	}
	systems := []system{logPlayer, debezium}
	rates, latencies := r.series("against Debezium, bulk", rowsPerSecond, systems), r.series("against Debezium, commit to visible", report.Milliseconds, systems)
	err := r.withServers(ctx, inserts("", 0, 0).schema, systems, func(g *rig) error {
		for _, f := range g.followers {
			if err := f.copy(ctx); err != nil {
				return f.blame(err)
			}
		}
		// Debezium stores no place in the stream until it has had a change.
		for _, f := range g.followers {
			if err := errors.Join(g.warm(ctx, f, 1), g.halt(ctx, f)); err != nil {
				return f.blame(err)
			}
		}
		err := g.raceBacklog(ctx, 0, 0, r.Bulk, nil)
		for round := 0; err == nil && round < r.Rounds; round++ {
			err = g.raceBacklog(ctx, round, r.Bulk+round*r.Bulk/2, r.Bulk/2, rates)
		}
		if err != nil {
			return err
		}
		if err := g.followers[1].pipeline.configure(ctx, sourceForLatency, nil); err != nil {
			return err
		}
		return g.timeMarks(ctx, jvmWarmMarks, latencies, nil)
	})
	if err != nil {
		return err
	}
	r.ratio("Rows a second, bulk / Debezium", rates[logPlayer].Median, rates[debezium].Median, report.AtLeast(3), report.AtLeast(10))
	r.ratio("Commit to visible, median: Debezium / LogPlayer", latencies[debezium].Median, latencies[logPlayer].Median, report.AtLeast(10), report.AtLeast(100))
	r.ratio("Commit to visible, p99: Debezium / LogPlayer", latencies[debezium].P99, latencies[logPlayer].P99, none, none)
	return nil
}

// jvmWarmMarks go through a system one at a time before each of its turns.
const jvmWarmMarks = 1000

// raceBacklog times a system from its last connection to the source, since Debezium first makes one to find its place.
func (g *rig) raceBacklog(ctx context.Context, round, after, rows int, rates map[system]*report.Series) error {
	if err := errors.Join(insertOrders(ctx, g.source, after, rows, 1000), g.mark(ctx)); err != nil {
		return err
	}
	return g.takeTurns(ctx, round, func(f *follower) error {
		var ended time.Time
		u, err := g.during(f, func() error {
			if _, err := g.resume(ctx, f); err != nil {
				return err
			}
			// Debezium keeps no order between tables, so its mark may come early.
			err := errors.Join(f.awaitMark(ctx, g.marks), f.target.until(ctx, "SELECT coalesce(max(id), 0) = $1 FROM orders", after+rows))
			ended = time.Now()
			return err
		})
		if err != nil {
			return err
		}
		connected, err := g.connectedAt(ctx, f)
		if rates != nil {
			rates[f.system].Add(u, float64(rows)/ended.Sub(connected).Seconds())
		}
		return err
	})
}
