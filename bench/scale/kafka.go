package scale

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/logplayer/logplayer/bench/internal/load"
	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/testkit/kafkatest"
)

const (
	brokers  = 3
	logTopic = "long"
	// pollEvery is the pace of waits that ask another process.
	pollEvery = 20 * time.Millisecond
)

// jvm holds the heap and collector settings of Kafka's own start scripts.
var jvm = []string{
	"-Xms1G", "-Xmx1G", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
	"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15",
}

// properties let Linux size the sockets, instead of fixing them at 100 KB.
const properties = "socket.send.buffer.bytes=-1\nsocket.receive.buffer.bytes=-1\nreplica.socket.receive.buffer.bytes=-1"

// withKafka gives f a log on a new cluster, whose JVMs that log has warmed.
func (r *run) withKafka(ctx context.Context, f func(*rig) error) error {
	log.Printf("starting %d brokers, and warming them for %v", brokers, r.WarmJVM)
	cluster, err := kafkatest.Start(ctx, r.Dir, kafkatest.Options{Brokers: brokers, JVM: jvm, Properties: properties})
	if err != nil {
		return err
	}
	defer cluster.Stop()
	return r.withTopic(ctx, cluster, logTopic, func(g *rig) error {
		// The floods come first, since what is compiled last should be the path of the paced load.
		flood := func(l *load.Load) error {
			_, err := l.Flood(ctx, r.WarmJVM/8)
			return err
		}
		warm := func(l *load.Load) error { return l.Warm(ctx, r.WarmJVM*3/8) }
		for _, step := range []func() error{
			func() error { return flood(g.load) },
			func() error { return r.withTransactions(ctx, cluster, onePartition, flood) },
			func() error { return r.withTransactions(ctx, cluster, shape, warm) },
			func() error { return warm(g.load) },
		} {
			if err := step(); err != nil {
				return err
			}
		}
		return f(g)
	})
}

// withTopic gives f a daemon that has made the topic, and writes and plays it.
func (r *run) withTopic(ctx context.Context, cluster *kafkatest.Cluster, topic string, f func(*rig) error) error {
	return r.withRig(ctx, func(g *rig) error {
		g.cluster, g.topic = cluster, topic
		if err := g.startWriter(ctx, g.kafkaLog(), g.shards); err != nil {
			return err
		}
		return f(g)
	})
}

func (g *rig) kafkaLog() string {
	return fmt.Sprintf("url: %q", "kafka://"+g.cluster.Addrs()+"/"+g.topic)
}

// addStandby starts a daemon like the writer, and tells the load of both once it is in their group.
func (g *rig) addStandby(ctx context.Context) (*proc.Server, error) {
	standby, err := g.start(ctx, g.kafkaLog(), g.shards)
	if err != nil {
		return nil, err
	}
	for !strings.Contains(standby.Output(), "standing by") {
		if !standby.Running() || retry.Sleep(ctx, pollEvery, nil) != nil {
			return nil, fmt.Errorf("a second daemon does not stand by: %s", standby.Output())
		}
	}
	return standby, g.connect(ctx, g.writer.Addr, standby.Addr)
}

func (g *rig) brokerPids() (pids []int) {
	for _, b := range g.cluster.Brokers {
		pids = append(pids, b.Pid())
	}
	return pids
}
