// Package kafka sets Apache Kafka up for a benchmark, with transactions and read_committed.
package kafka

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/bench/internal/peer"
	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/connecttest"
)

//go:embed server.properties
var properties string

// jvm holds the heap and collector settings of Kafka's own start scripts.
var jvm = []string{
	"-Xms1G", "-Xmx1G", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
	"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15",
	"-XX:-UsePerfData", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
}

func java(ctx context.Context, jars string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "java", slices.Concat(jvm, []string{"-cp", filepath.Join(jars, "*")}, args)...)
}

// clusterID is any 16 bytes in base64.
const clusterID = "bG9ncGxheWVyLWJlbmNoIQ"

// A Broker outlasts the turns, so that its JVM stays warm. Each turn has a topic of its own.
type Broker struct {
	addr, dir string
	server    *peer.Server
	admin     *kadm.Client
	topics    int
}

// Start starts a broker from a folder of jars, with its data under dir. It must be stopped.
func Start(ctx context.Context, jars, dir string) (*Broker, error) {
	b := &Broker{dir: filepath.Join(dir, "kafka")}
	addrs, err := proc.FreeAddrs(2)
	if err != nil {
		return nil, err
	}
	b.addr = addrs[0]
	config := filepath.Join(dir, "server.properties")
	text := fmt.Sprintf("%slisteners=PLAINTEXT://%s,CONTROLLER://%s\ncontroller.quorum.voters=1@%[3]s\nlog.dirs=%s\n", properties, b.addr, addrs[1], b.dir)
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		return nil, err
	}
	java := func(args ...string) *exec.Cmd { return java(ctx, jars, args...) }
	if output, err := java("kafka.tools.StorageTool", "format", "--cluster-id", clusterID, "--config", config).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("cannot format Kafka's storage, which needs Java 17 or later: %w\n%s", err, output)
	}
	client, err := newClient(b.addr)
	if err != nil {
		return nil, err
	}
	b.admin = kadm.NewClient(client)
	b.server, err = peer.Start(ctx, java("kafka.Kafka", config), func(ctx context.Context) error {
		brokers, err := b.admin.ListBrokers(ctx)
		if err == nil && len(brokers) == 0 {
			return errors.New("the broker has not registered")
		}
		return err
	})
	if err != nil {
		b.admin.Close()
		return nil, err
	}
	return b, nil
}

// StartConnect starts a Connect worker for the broker, from a folder of jars and with its files under dir.
func (b *Broker) StartConnect(ctx context.Context, jars, dir string) (*connecttest.Worker, error) {
	// Its own start script gives it twice a broker's heap.
	return connecttest.Start(ctx, connecttest.Options{Jars: jars, Broker: b.addr, Dir: dir, JVM: append(slices.Clip(jvm), "-Xmx2G")})
}

// StartExactlyOnceConnect starts a worker whose sources may write in transactions. Its memory is measured, so its heap starts as
// small as its own start script has it.
func (b *Broker) StartExactlyOnceConnect(ctx context.Context, jars, dir string) (*connecttest.Worker, error) {
	return connecttest.Start(ctx, connecttest.Options{Jars: jars, Broker: b.addr, Dir: dir, JVM: append(slices.Clip(jvm), "-Xms256M", "-Xmx2G"), ExactlyOnce: true})
}

// NewConsumer returns a client that reads what is committed in a topic, from its start.
func (b *Broker) NewConsumer(topic string) (*kgo.Client, error) {
	return newClient(b.addr, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
}

// Addr returns the address at which it serves.
func (b *Broker) Addr() string { return b.addr }

// Pid returns the id of its process.
func (b *Broker) Pid() int { return b.server.Pid() }

// CreateTopics makes topics of one partition.
func (b *Broker) CreateTopics(ctx context.Context, names ...string) error {
	created, err := b.admin.CreateTopics(ctx, 1, 1, nil, names...)
	return cmp.Or(err, created.Error())
}

// Stop kills the broker and deletes its data.
func (b *Broker) Stop() error {
	b.admin.Close()
	b.server.Kill()
	return os.RemoveAll(b.dir)
}

func newClient(addr string, more ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(more, kgo.SeedBrokers(addr), kgo.DisableClientMetrics(), kgo.MetadataMinAge(50*time.Millisecond))...)
}
