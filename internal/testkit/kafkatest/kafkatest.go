// Package kafkatest runs real Kafka brokers on loopback, from the jars that `make kafka` installs.
package kafkatest

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

//go:embed server.properties
var properties string

const (
	clusterID = "bG9ncGxheWVyLXRlc3RzIQ" // any 16 bytes
	startTime = 3 * time.Minute
)

// QuickJVM starts soonest and takes least of the machine.
var QuickJVM = []string{"-Xmx512M", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"}

// Options describe a cluster.
type Options struct {
	Brokers int
	// Properties are more lines for each config. If they set up the listener SECURED, brokers have that too.
	Properties string
	// JVM replaces the flags for a quick start.
	JVM []string
	// Routes gives each broker so many more listeners, each behind a Route. The first is the one that replicas use.
	Routes int
}

// A Cluster is brokers and one controller, which is a process of its own if there are several.
type Cluster struct {
	Brokers []*Broker
	Client  *kgo.Client
	Admin   *kadm.Client

	controller *Broker
}

// A Broker is one process.
type Broker struct {
	ID int32
	// Addr takes plain connections. Secured is free for a listener of the caller's.
	Addr, Secured string
	Routes        []*Route

	dir string
	jvm []string
	cmd *exec.Cmd
}

// Start returns once all brokers serve. The cluster must be stopped.
func Start(ctx context.Context, dir string, opts Options) (_ *Cluster, err error) {
	addrs, err := proc.FreeAddrs(2*opts.Brokers*(1+opts.Routes) + 1)
	if err != nil {
		return nil, err
	}
	c, control := new(Cluster), addrs[2*opts.Brokers]
	common := fmt.Sprintf("%scontroller.quorum.voters=0@%s\noffsets.topic.replication.factor=%d\ntransaction.state.log.replication.factor=%[3]d\n"+
		"transaction.state.log.min.isr=%d\n", properties, control, min(opts.Brokers, 3), min(opts.Brokers, 3)/2+1)
	common += "listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SECURED:SASL_SSL"
	for j := range opts.Routes {
		common += fmt.Sprintf(",ROUTE%d:PLAINTEXT", j)
	}
	common += "\n"
	var group errgroup.Group
	add := func(id int, addr, secured, config string) *Broker {
		b := &Broker{ID: int32(id), Addr: addr, Secured: secured, dir: filepath.Join(dir, fmt.Sprint("kafka-", id)), jvm: opts.JVM}
		group.Go(func() error { return b.create(common + config) })
		return b
	}
	for i := range opts.Brokers {
		listeners := "PLAINTEXT://" + addrs[2*i]
		if strings.Contains(opts.Properties, "listener.name.secured") {
			listeners += ",SECURED://" + addrs[2*i+1]
		}
		routes, advertised, config := make([]*Route, opts.Routes), listeners, opts.Properties
		for j := range routes {
			pair := addrs[2*(opts.Brokers+i*opts.Routes+j)+1:]
			routes[j] = check.Must(newRoute(pair[0], pair[1])) // the address was free a moment ago
			listeners += fmt.Sprintf(",ROUTE%d://%s", j, pair[1])
			advertised += fmt.Sprintf(",ROUTE%d://%s", j, pair[0])
			config = opts.Properties + "\ninter.broker.listener.name=ROUTE0"
		}
		id, roles := i+1, "broker"
		if opts.Brokers == 1 {
			id, roles, listeners = 0, "broker,controller", listeners+",CONTROLLER://"+control
		}
		b := add(id, addrs[2*i], addrs[2*i+1], fmt.Sprintf("process.roles=%s\nlisteners=%s\nadvertised.listeners=%s\n%s", roles, listeners, advertised, config))
		b.Routes, c.Brokers = routes, append(c.Brokers, b)
	}
	if opts.Brokers > 1 {
		c.controller = add(0, control, "", "process.roles=controller\nlisteners=CONTROLLER://"+control+"\n"+opts.Properties)
	}
	err = group.Wait()
	if err == nil {
		c.Client, err = kgo.NewClient(c.ClientOptions()...)
	}
	if err == nil {
		c.Admin = kadm.NewClient(c.Client)
		err = c.Await(ctx, opts.Brokers)
	}
	if err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

// Addrs returns the brokers' plain addresses, with commas between.
func (c *Cluster) Addrs() string {
	var addrs []string
	for _, b := range c.Brokers {
		addrs = append(addrs, b.Addr)
	}
	return strings.Join(addrs, ",")
}

// ClientOptions are those of a client of the cluster.
func (c *Cluster) ClientOptions(more ...kgo.Opt) []kgo.Opt {
	return append(more, kgo.SeedBrokers(strings.Split(c.Addrs(), ",")...), kgo.DisableClientMetrics(), kgo.MetadataMinAge(50*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }))
}

// Broker returns the one with an id.
func (c *Cluster) Broker(id int32) *Broker {
	return c.Brokers[slices.IndexFunc(c.Brokers, func(b *Broker) bool { return b.ID == id })]
}

// Await returns once just so many brokers serve.
func (c *Cluster) Await(ctx context.Context, brokers int) error {
	ctx, cancel := context.WithTimeout(ctx, startTime)
	defer cancel()
	for {
		if listed, err := c.Admin.ListBrokers(ctx); err == nil && len(listed) == brokers {
			return nil
		}
		if retry.Sleep(ctx, 100*time.Millisecond, nil) != nil {
			output, _ := os.ReadFile(filepath.Join(c.Brokers[0].dir, "output"))           // it only adds to the error
			return fmt.Errorf("Kafka does not have %d brokers: %.3000s", brokers, output) //nolint:staticcheck // a name
		}
	}
}

// Stop kills every process.
func (c *Cluster) Stop() {
	if c.Admin != nil {
		c.Admin.Close()
	}
	for _, b := range append(slices.Clip(c.Brokers), c.controller) {
		if b == nil {
			continue
		}
		b.Kill()
		for _, r := range b.Routes {
			r.close()
		}
	}
}

// Tools returns the folder into which the Makefile installs.
var Tools = sync.OnceValue(func() string {
	root := check.Must(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/logplayer/logplayer").Output())
	return filepath.Join(strings.TrimSpace(string(root)), ".tools")
})

// Java returns the command line that runs one of Kafka's classes, with flags for the JVM or else those for a quick start.
func Java(jvm []string, args ...string) []string {
	if jvm == nil {
		jvm = QuickJVM
	}
	return slices.Concat([]string{"java"}, jvm, []string{"-XX:-UsePerfData", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", filepath.Join(Tools(), "kafka/libs/*")}, args)
}

func (b *Broker) java(args ...string) *exec.Cmd {
	cmd := exec.Command("java", Java(b.jvm, args...)[1:]...)
	cmd.Dir, cmd.SysProcAttr = b.dir, proc.ChildAttributes()
	return cmd
}

func (b *Broker) create(config string) error {
	config += fmt.Sprintf("\nnode.id=%d\nlog.dirs=%s\n", b.ID, filepath.Join(b.dir, "data"))
	if err := errors.Join(os.MkdirAll(b.dir, 0o700), os.WriteFile(filepath.Join(b.dir, "server.properties"), []byte(config), 0o600)); err != nil {
		return err
	}
	if output, err := b.java("kafka.tools.StorageTool", "format", "--cluster-id", clusterID, "--config", "server.properties").CombinedOutput(); err != nil {
		return fmt.Errorf("cannot format Kafka's storage, which needs Java 17 and `make kafka`: %w\n%s", err, output)
	}
	return b.Start()
}

// Start starts a broker that was killed, and does not wait for it.
func (b *Broker) Start() error {
	output, err := os.Create(filepath.Join(b.dir, "output"))
	if err != nil {
		return err
	}
	defer output.Close()
	cmd := b.java("kafka.Kafka", "server.properties")
	cmd.Stdout, cmd.Stderr = output, output
	if cmd.Start() != nil {
		return errors.New("cannot start java")
	}
	b.cmd = cmd
	return nil
}

// Pid returns the id of a broker that runs.
func (b *Broker) Pid() int { return b.cmd.Process.Pid }

// Kill ends the broker with SIGKILL.
func (b *Broker) Kill() {
	if b.cmd != nil {
		_, _ = b.cmd.Process.Kill(), b.cmd.Wait() // it may have ended by itself
		b.cmd = nil
	}
}
