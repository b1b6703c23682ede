//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// A pool is three daemons that feed one Delta table, and streams that number their records 0, 1, 2…
type pool struct {
	t       *testing.T
	folder  string
	nodes   []*proc.Server
	client  *client.Client
	streams []*client.Producer
	sending sync.WaitGroup
	done    atomic.Bool
}

func startPool(t *testing.T) *pool {
	p := &pool{t: t, folder: t.TempDir()}
	var addrs []string
	// The later a node is drained the sooner it commits, so a stream that did not wait would overtake itself.
	for i, interval := range []string{"100ms", "400ms", "1s"} {
		config := filepath.Join(p.folder, fmt.Sprint(i, ".yaml"))
		check.OK(t, os.WriteFile(config, fmt.Appendf(nil, `
data: node-%d
log: {name: node-%[1]d}
pool: {first: node-0}
tables: [{name: events, columns: "stream:long,n:long"}]
targets: [{name: lake, url: "delta://lake", tables: [events], commit_interval: %s}]`, i, interval), 0o600))
		node := proc.New(binary, "serve", "--config", config)
		t.Cleanup(node.Kill)
		check.OK(t, node.Start(t.Context()))
		p.nodes, addrs = append(p.nodes, node), append(addrs, node.Addr)
	}
	p.client = check.Must(client.New(strings.Join(addrs, ","), client.Options{}))
	t.Cleanup(func() { p.client.Close(); p.sending.Wait() })
	return p
}

func (p *pool) open(streams int) {
	for range streams {
		stream, producer := len(p.streams), check.Must(p.client.Producer(p.t.Context(), client.ProducerOptions{}))
		p.streams = append(p.streams, producer)
		p.sending.Go(func() {
			for n := 0; !p.done.Load(); n++ {
				if _, err := producer.Append(p.t.Context(), span.Put("events", nil, fmt.Appendf(nil, `{"stream":%d,"n":%d}`, stream, n))); err != nil {
					p.t.Errorf("stream %d: %v", stream, err)
					return
				}
				time.Sleep(20 * time.Millisecond)
			}
		})
	}
}

func (p *pool) streamsOn(node int) int {
	conn := check.Must(rpc.Dial(p.nodes[node].Addr))
	defer conn.Close()
	return int(check.Must(pb.NewLogClient(conn).GetLoad(p.t.Context(), new(pb.GetLoadRequest))).GetStreams())
}

// advance waits until so many streams have had more records acknowledged, and returns the others.
func (p *pool) advance(streams int, records uint64) (stalled []int) {
	var goals []uint64
	for _, s := range p.streams {
		goals = append(goals, s.Progress().Number+records)
	}
	check.Eventually(p.t, time.Minute, "more acknowledgements", func() bool {
		stalled = nil
		for i, s := range p.streams {
			if s.Progress().Number < goals[i] {
				stalled = append(stalled, i)
			}
		}
		return len(p.streams)-len(stalled) >= streams
	})
	return stalled
}

// finish checks that the table has each stream once and in order, and returns the logs that each went through.
func (p *pool) finish() (logs [][]string) {
	p.done.Store(true)
	p.sending.Wait()
	for _, s := range p.streams {
		check.OK(p.t, s.Wait(p.t.Context()))
		check.OK(p.t, s.Close(p.t.Context()))
	}
	var stderr bytes.Buffer
	read := exec.CommandContext(p.t.Context(), "../.tools/venv/bin/python", "testdata/streams.py", filepath.Join(p.folder, "lake"))
	read.Stderr = &stderr
	output, err := read.Output()
	if err != nil {
		p.t.Fatalf("%s, which `make venv` installs: %v\n%s", read, err, &stderr)
	}
	var table map[int]struct {
		Sorted, Committed []uint64
		Logs              []string
	}
	check.OK(p.t, json.Unmarshal(output, &table))
	check.Equal(p.t, len(table), len(p.streams))
	for i, s := range p.streams {
		var sent []uint64
		for n := range s.Progress().Number {
			sent = append(sent, n)
		}
		check.Equal(p.t, table[i].Sorted, sent)
		check.Equal(p.t, table[i].Committed, sent)
		logs = append(logs, table[i].Logs)
	}
	return logs
}

func TestPoolGrowsAndShrinks(t *testing.T) {
	p := startPool(t)
	for _, node := range p.nodes[1:] { // which have run only to take an address
		check.OK(t, node.Stop(t.Context()))
	}
	p.open(120)
	p.advance(120, 50)

	for i, node := range p.nodes[1:] {
		check.OK(t, node.Start(t.Context()))
		check.Eventually(t, time.Minute, "the client finds the new node", func() bool {
			probe := check.Must(p.client.Producer(t.Context(), client.ProducerOptions{}))
			defer probe.Close(t.Context())
			return p.streamsOn(i+1) > 0
		})
	}
	p.open(80)
	check.Equal(t, p.streamsOn(0), 120) // the hot node has got none, and has lost none
	if one, two := p.streamsOn(1), p.streamsOn(2); min(one, two) < 20 {
		t.Errorf("the new nodes have %d and %d streams", one, two)
	}

	for _, node := range []*proc.Server{p.nodes[2], p.nodes[1]} {
		p.advance(200, 20)
		output, err := exec.CommandContext(t.Context(), binary, "drain", "--addr", node.Addr, "--timeout", "1m").CombinedOutput()
		check.Contains(t, string(output), "drained: every target has the log")
		check.OK(t, err)
		node.Kill()
	}
	p.advance(200, 20)
	check.Equal(t, p.streamsOn(0), 200)
	for i, logs := range p.finish() {
		if moved := len(logs) > 1; moved != (i >= 120) || logs[len(logs)-1] != "node-0" {
			t.Errorf("stream %d went through %v", i, logs)
		}
	}
}

func TestPoolWaitsForAKilledNode(t *testing.T) {
	const streams = 30
	p := startPool(t)
	p.open(streams)
	p.advance(streams, 10)
	orphans := p.streamsOn(1)
	check.Equal(t, orphans > 0, true)

	p.nodes[1].Kill()
	stalled := p.advance(streams-orphans, 150) // longer than a survey of the nodes may take
	check.Equal(t, len(stalled), orphans)
	check.Equal(t, p.streamsOn(0)+p.streamsOn(2), streams-orphans)
	p.open(1) // a new stream needs no dead node

	check.OK(t, p.nodes[1].Start(t.Context()))
	p.advance(streams+1, 10)
	for i, logs := range p.finish() {
		if len(logs) != 1 || (logs[0] == "node-1") != slices.Contains(stalled, i) {
			t.Errorf("stream %d went through %v, and those that waited are %v", i, logs, stalled)
		}
	}
}
