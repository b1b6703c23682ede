package mysql

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"time"

	"github.com/logplayer/logplayer/bench/internal/kafka"
	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/usage"
	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/testkit/connecttest"
	"github.com/logplayer/logplayer/internal/testkit/mysqltest"
)

// A captureRig has both systems on one source: LogPlayer into its log, and Debezium into a topic.
type captureRig struct {
	source *server
	daemon *daemon
	broker *kafka.Broker
	worker *connecttest.Worker
}

const ordersTopic = "bench.bench.orders"

func (r *run) capture(ctx context.Context) (err error) {
	if r.Debezium == "" || !r.Judged || mysqltest.IsMariaDB() {
		log.Print("Debezium is left out, as with PEERS=no, on MariaDB and in a smoke run")
		return nil
	}
	g := new(captureRig)
	defer func() { err = g.close(err) }()
	if err := g.open(ctx, r); err != nil {
		return err
	}
	series := []*report.Series{r.New("capture", "LogPlayer", rowsPerSecond), r.New("capture", "Debezium", rowsPerSecond)}
	turns := []func(context.Context) (usage.Usage, time.Duration, error){g.intoLog, g.intoTopic}
	for round := range r.Rounds + 1 { // the first warms the JVMs
		if err := g.source.insertOrders(ctx, r.Bulk); err != nil {
			return err
		}
		for place := range turns {
			i := (round + place) % len(turns)
			u, took, err := turns[i](ctx)
			if err != nil {
				return fmt.Errorf("%s: %w", series[i].Name, err)
			} else if round > 0 {
				series[i].Add(u, float64(r.Bulk)/took.Seconds())
			}
		}
	}
	r.ratio("Rows a second captured / Debezium", series[0], series[1], report.AtLeast(2), report.Bound{})
	return nil
}

func (g *captureRig) open(ctx context.Context, r *run) (err error) {
	g.source, err = r.newSource(ctx, false)
	if err == nil {
		g.daemon, err = r.newDaemon(ctx, g.source, nil)
	}
	if err == nil {
		g.broker, err = kafka.Start(ctx, r.Kafka, r.Dir)
	}
	if err == nil {
		err = g.broker.CreateTopics(ctx, ordersTopic, "__debezium-heartbeat.bench")
	}
	if err == nil {
		g.worker, err = g.broker.StartConnect(ctx, r.Debezium, r.Dir)
	}
	if err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(g.source.Addr)
	err = g.worker.Configure(ctx, "source", map[string]string{
		"connector.class": "io.debezium.connector.mysql.MySqlConnector", "topic.prefix": "bench", "table.include.list": "bench.orders", "include.schema.changes": "false",
		"database.hostname": host, "database.port": port, "database.user": "root", "database.server.id": "4000", "database.ssl.mode": "disabled", "database.connectionTimeZone": "UTC",
		"schema.history.internal.kafka.bootstrap.servers": g.broker.Addr(), "schema.history.internal.kafka.topic": "history",
		"schema.history.internal.producer.enable.metrics.push": "false", "schema.history.internal.consumer.enable.metrics.push": "false",
		"max.batch.size": "16384", "max.queue.size": "65536", "poll.interval.ms": "10", "producer.override.batch.size": "1000000", "producer.override.linger.ms": "50",
		"key.converter": "org.apache.kafka.connect.json.JsonConverter", "key.converter.schemas.enable": "false",
		"value.converter": "org.apache.kafka.connect.json.JsonConverter", "value.converter.schemas.enable": "false",
		"transforms": "row", "transforms.row.type": "io.debezium.transforms.ExtractNewRecordState",
	})
	// The first rows may come in its snapshot, and the second give it a place in the stream.
	for i := 0; err == nil && i < 2; i++ {
		err = errors.Join(g.source.insertOrders(ctx, 1000), g.awaitRecords(ctx, g.source.rows))
	}
	return errors.Join(err, g.worker.SetRunning(ctx, "source", false))
}

func (g *captureRig) awaitRecords(ctx context.Context, least int) error {
	return poll(ctx, func() (bool, error) {
		records, err := g.broker.Count(ctx, ordersTopic)
		if err == nil && records > g.source.rows {
			err = fmt.Errorf("the topic has %d records for %d rows", records, g.source.rows)
		}
		return records >= least, err
	})
}

// intoTopic starts its clock at the first record, since Debezium takes seconds to start.
func (g *captureRig) intoTopic(ctx context.Context) (u usage.Usage, took time.Duration, err error) {
	before, err := g.broker.Count(ctx, ordersTopic)
	if err := errors.Join(err, g.worker.SetRunning(ctx, "source", true), g.awaitRecords(ctx, before+1)); err != nil {
		return u, 0, err
	}
	began := time.Now()
	u, err = usage.Processes{Server: g.worker.Pid(), Receivers: []int{g.broker.Pid()}}.During(func() error { return g.awaitRecords(ctx, g.source.rows) })
	took = time.Since(began)
	return u, took, errors.Join(err, g.worker.SetRunning(ctx, "source", false), g.awaitNoReader(ctx))
}

func (g *captureRig) awaitNoReader(ctx context.Context) error {
	return poll(ctx, func() (bool, error) {
		// The server notices that a reader has gone only when it has something to send.
		readers, err := g.source.Query(ctx, "UPDATE aside.digits SET d = d + 1 LIMIT 1; SELECT id FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'")
		return len(readers) == 0, err
	})
}

func (g *captureRig) intoLog(ctx context.Context) (u usage.Usage, took time.Duration, err error) {
	began := time.Now()
	if err := g.daemon.catchUp(ctx); err != nil {
		return u, 0, err
	}
	took = time.Since(began)
	u, err = usage.Processes{Server: g.daemon.Pid()}.Total()
	u.Seconds = took.Seconds()
	return u, took, errors.Join(err, g.checkLog(ctx), g.daemon.Stop(ctx))
}

func (g *captureRig) checkLog(ctx context.Context) error {
	c, err := client.New(g.daemon.Addr, client.Options{})
	if err != nil {
		return err
	}
	defer c.Close()
	rows := 0
	for e, err := range c.Read(ctx, client.ReadOptions{}) {
		if err != nil {
			return err
		}
		for m := range e.Mutations() {
			if m.Key() != nil {
				rows++
			}
		}
	}
	if rows != g.source.rows {
		return fmt.Errorf("the log has %d changes for %d rows", rows, g.source.rows)
	}
	return nil
}

// close adds what the worker has printed to an error.
func (g *captureRig) close(err error) error {
	if g.worker != nil {
		if words := g.worker.LastWords(); err != nil {
			err = fmt.Errorf("%w\n%s", err, words)
		}
	}
	if g.broker != nil {
		err = errors.Join(err, g.broker.Stop())
	}
	if g.daemon != nil {
		g.daemon.Kill()
	}
	if g.source != nil {
		g.source.remove()
	}
	return err
}
