//go:build kafka

package producers

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pagetest"
)

type site struct {
	*testing.T
	daemon *proc.Server
	addr   string
}

func start(t *testing.T, keys, rest string) *site {
	s, config := &site{T: t, addr: check.Must(proc.FreeAddrs(1))[0]}, filepath.Join(t.TempDir(), "config.yaml")
	check.OK(t, os.WriteFile(config, fmt.Appendf(nil, "kafka: {listen: %q, %s}\n%s", s.addr, keys, rest), 0o600))
	s.daemon = proc.New("../../bin/logplayer", "serve", "--config", config)
	check.OK(t, s.daemon.Start(t.Context()))
	t.Cleanup(func() {
		s.daemon.Kill()
		if t.Failed() {
			t.Log(s.daemon.Output())
		}
	})
	return s
}

func (s *site) run(input string, command ...string) (string, error) {
	cmd := exec.CommandContext(s.Context(), command[0], command[1:]...)
	cmd.Stdin, cmd.SysProcAttr = strings.NewReader(input), proc.ChildAttributes()
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%v: %w: %s", command, err, output)
	}
	return string(output), err
}

func (s *site) python(function string, args ...string) (string, error) {
	return s.run("", append([]string{"../../.tools/venv/bin/python", "testdata/produce.py", function, s.addr}, args...)...)
}

func (s *site) java(input, tool string, args ...string) (string, error) {
	return s.run(input, append([]string{"java", "-XX:TieredStopAtLevel=1", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", "../../.tools/kafka/libs/*",
		"org.apache.kafka.tools." + tool, "--bootstrap-server", s.addr}, args...)...)
}

// records returns the log's, by table.
func (s *site) records() map[string][]string {
	c := check.Must(client.New(s.daemon.Addr, client.Options{}))
	defer c.Close()
	tables := map[string][]string{}
	for e, err := range c.Read(s.Context(), client.ReadOptions{}) {
		check.OK(s, err)
		for m := range e.Mutations() {
			tables[m.Table()] = append(tables[m.Table()], string(m.Value()))
		}
	}
	return tables
}

// expectCount fails unless the records' values are 0, 1, 2 and so on.
func (s *site) expectCount(table string, records []string, total int) {
	s.Helper()
	for i, text := range records {
		var record struct{ Value json.Number }
		if err := json.Unmarshal([]byte(text), &record); err != nil || string(record.Value) != strconv.Itoa(i) {
			s.Errorf("record %d of %s is %s", i, table, text)
			return
		}
	}
	check.Equal(s, fmt.Sprint(table, len(records)), fmt.Sprint(table, total))
}

func TestEveryClientIsExactlyOnceThroughKills(t *testing.T) {
	const total = 30_000
	proxy := newLossyProxy(t)
	s := start(t, fmt.Sprintf("advertise: %q", proxy.Addr()), "")
	listener := s.addr
	s.addr = proxy.Addr().String()
	var clients errgroup.Group
	tables := []string{"franz-go"}
	for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		tables = append(tables, "python-"+codec)
		clients.Go(func() error { _, err := s.python("count", fmt.Sprint(total), codec); return err })
	}
	for _, codec := range []string{"snappy", "lz4"} { // which Java frames in ways of its own
		tables = append(tables, "java-"+codec)
		clients.Go(func() error {
			_, err := s.java("", "ProducerPerformance", "--topic", "java-"+codec, "--num-records", fmt.Sprint(total), "--throughput", "8000", "--payload-monotonic",
				"--command-property", "compression.type="+codec, "batch.size=500", "reconnect.backoff.max.ms=100", "retry.backoff.max.ms=100")
			return err
		})
	}
	clients.Go(func() error {
		p := check.Must(kgo.NewClient(kgo.SeedBrokers(s.addr), kgo.ProducerLinger(0), kgo.MetadataMinAge(10*time.Millisecond), kgo.MaxBufferedRecords(50),
			kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond })))
		defer p.Close()
		var first kgo.FirstErrPromise
		for n := range total {
			p.Produce(t.Context(), &kgo.Record{Topic: "franz-go", Value: []byte(strconv.Itoa(n))}, first.Promise())
		}
		return first.Err()
	})
	proxy.start(listener, tables)
	done := make(chan error, 1)
	go func() { done <- clients.Wait() }()
	check.Eventually(t, time.Minute, "every producer to lose an answer", func() bool { return proxy.hasLostAll() || len(done) > 0 })
	kills := 0
	for ; len(done) == 0 && kills < 12; kills++ {
		time.Sleep(time.Duration(100+kills%4*200) * time.Millisecond)
		s.daemon.Kill()
		check.OK(t, s.daemon.Start(t.Context()))
	}
	check.OK(t, <-done)
	check.Equal(t, kills >= 3 && proxy.hasLostAll(), true)
	records := s.records()
	for _, table := range tables {
		s.expectCount(table, records[table], total)
	}
}

func TestARefusalLeavesTheProducerWorking(t *testing.T) {
	s := start(t, "", `tables: [{name: typed, columns: "value:long,note:string"}, {name: other, columns: "value:long,note:string"}]`)
	check.Equal(t, check.Must(s.python("refused")), "INVALID_RECORD\nINVALID_RECORD\n")
	output, _ := s.java(strings.ReplaceAll("0,x,1,2,y,3,", ",", strings.Repeat(" ", 10_000)+"\n"), "ConsoleProducer", "--topic", "other") // a batch each
	check.Contains(t, output, `topic "other": field "value": expected long, not the string "y"`)
	records := s.records()
	s.expectCount("typed", records["typed"], 4)
	s.expectCount("other", records["other"], 4)
	check.Contains(t, s.daemon.Output(), "records are refused")
}

func TestTransactionsAndConsumersFailAtOnce(t *testing.T) {
	s := start(t, "", "")
	check.Contains(t, check.Must(s.python("unsupported")), "LogPlayer has no Kafka transactions", "LogPlayer serves only producers")
	_, err := s.java("", "ProducerPerformance", "--topic", "t", "--num-records", "1", "--throughput", "1", "--record-size", "1", "--transactional-id", "x")
	check.Error(t, err, "TransactionalIdAuthorizationException")
}

func TestConfluentsSerializers(t *testing.T) {
	var mu sync.Mutex
	var schemas [][]byte
	routes := http.NewServeMux()
	routes.HandleFunc("POST /subjects/{subject}/versions", func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		schemas = append(schemas, check.Must(io.ReadAll(r.Body)))
		fmt.Fprintf(w, `{"id":%d}`, len(schemas))
	})
	routes.HandleFunc("GET /schemas/ids/{id}", func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		check.Must(w.Write(schemas[check.Must(strconv.Atoi(r.PathValue("id")))-1]))
	})
	registry := httptest.NewServer(routes)
	defer registry.Close()
	s := start(t, "registry: "+registry.URL, `tables: [{name: methods, columns: "name:string,root:string,at:timestamp"}]`)
	check.Must(s.python("serialize", registry.URL))
	check.Contains(t, strings.Join(s.records()["methods"], "\n"), `{"name":"avro","at":"1970-01-01T00:00:01`, `{"name":"protobuf","root":"/",`)
}

func TestThePage(t *testing.T) {
	output := pagetest.Run(t, "kafka-producers.md", "127.0.0.1:9092", check.Must(proc.FreeAddrs(1))[0])
	check.Contains(t, output, "[{'note': 'hello', 'kafka_key': 'ann'}]")
}
