// Package connecttest runs Kafka Connect with Debezium's connectors, from the jars that `make debezium` installs.
package connecttest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/base/retry"
)

// Options describe a worker.
type Options struct {
	// Jars has Connect's in connect, and the connectors' in plugins.
	Jars string
	// Broker is the address of a cluster's only one.
	Broker string
	// Dir is for the worker's files.
	Dir string
	JVM []string
	// ExactlyOnce lets sources write in transactions, for which the worker must be a distributed one.
	ExactlyOnce bool
}

// A Worker is Kafka Connect in one process, which must be killed.
type Worker struct {
	url    string
	cmd    *exec.Cmd
	exited chan struct{}
	output string // the file that has it
}

const (
	startTime = 3 * time.Minute

	properties = `bootstrap.servers=%s
listeners=http://%s
plugin.path=%s
plugin.discovery=service_load
key.converter=org.apache.kafka.connect.json.JsonConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
enable.metrics.push=false
producer.enable.metrics.push=false
consumer.enable.metrics.push=false
`
	exactlyOnce = `exactly.once.source.support=enabled
group.id=connect
config.storage.topic=connect-configs
config.storage.replication.factor=1
offset.storage.topic=connect-offsets
offset.storage.replication.factor=1
offset.storage.partitions=1
status.storage.topic=connect-status
status.storage.replication.factor=1
status.storage.partitions=1
`
)

// Start returns once the worker takes requests.
func Start(ctx context.Context, o Options) (*Worker, error) {
	addrs, err := proc.FreeAddrs(1)
	if err != nil {
		return nil, err
	}
	class, more := "ConnectStandalone", "offset.storage.file.filename="+filepath.Join(o.Dir, "offsets")
	if o.ExactlyOnce {
		class, more = "ConnectDistributed", exactlyOnce
	}
	config := filepath.Join(o.Dir, "connect.properties")
	if err := os.WriteFile(config, fmt.Appendf(nil, properties+more, o.Broker, addrs[0], filepath.Join(o.Jars, "plugins")), 0o600); err != nil {
		return nil, err
	}
	w := &Worker{url: "http://" + addrs[0], exited: make(chan struct{}), output: filepath.Join(o.Dir, "connect.out")}
	output, err := os.Create(w.output)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	w.cmd = exec.Command("java", append(slices.Clip(o.JVM), "-cp", filepath.Join(o.Jars, "connect", "*"), "org.apache.kafka.connect.cli."+class, config)...)
	w.cmd.Stdout, w.cmd.Stderr, w.cmd.SysProcAttr = output, output, proc.ChildAttributes()
	if err := w.cmd.Start(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startTime)
	defer cancel()
	go func() {
		_ = w.cmd.Wait() // it only ever ends by failing or being killed
		cancel()
		close(w.exited)
	}()
	for {
		err := w.call(ctx, http.MethodGet, "/health", nil)
		if err == nil {
			return w, nil
		}
		if retry.Sleep(ctx, 100*time.Millisecond, nil) != nil {
			return nil, fmt.Errorf("cannot start Kafka Connect, which needs Java 17 and `make debezium`: %w\n%s", err, w.LastWords())
		}
	}
}

// Pid returns the id of the process.
func (w *Worker) Pid() int { return w.cmd.Process.Pid }

// Kill ends the process.
func (w *Worker) Kill() {
	_ = w.cmd.Process.Kill() // fails only if it has ended
	<-w.exited
}

// LastWords kills the process, and returns what it has printed.
func (w *Worker) LastWords() string {
	w.Kill()
	output, _ := os.ReadFile(w.output) // it only adds to an error
	return string(output)
}

// PostgresSource returns the config of a Debezium connector that follows a database, with its defaults.
func PostgresSource(database, topicPrefix, slot string) (map[string]string, error) {
	u, err := url.Parse(database)
	if err != nil {
		return nil, err
	}
	password, _ := u.User.Password()
	return map[string]string{
		"connector.class": "io.debezium.connector.postgresql.PostgresConnector", "plugin.name": "pgoutput", "topic.prefix": topicPrefix, "slot.name": slot,
		"database.hostname": u.Hostname(), "database.port": u.Port(), "database.dbname": strings.TrimPrefix(u.Path, "/"),
		"database.user": u.User.Username(), "database.password": password,
	}, nil
}

// PostgresSink returns the config of a Debezium connector that upserts each topic PREFIX.public.TABLE into that table.
func PostgresSink(database, topicPrefix string, tables []string) (map[string]string, error) {
	u, err := url.Parse(database)
	if err != nil {
		return nil, err
	}
	password, _ := u.User.Password()
	prefix := topicPrefix + ".public."
	return map[string]string{
		"connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector", "topics": prefix + strings.Join(tables, ","+prefix),
		"connection.url":      "jdbc:postgresql://" + u.Host + u.Path,
		"connection.username": u.User.Username(), "connection.password": password,
		// It delivers at least once, so it must upsert.
		"insert.mode": "upsert", "primary.key.mode": "record_key",
		"transforms": "table", "transforms.table.type": "org.apache.kafka.connect.transforms.RegexRouter",
		"transforms.table.regex": `.*\.public\.(.*)`, "transforms.table.replacement": "$1",
	}, nil
}

// Configure creates or changes a connector.
func (w *Worker) Configure(ctx context.Context, name string, config map[string]string) error {
	return w.call(ctx, http.MethodPut, "/connectors/"+name+"/config", config)
}

// SetRunning stops a connector's tasks, or starts them again.
func (w *Worker) SetRunning(ctx context.Context, name string, running bool) error {
	action := "/stop"
	if running {
		action = "/resume"
	}
	return w.call(ctx, http.MethodPut, "/connectors/"+name+action, nil)
}

func (w *Worker) call(ctx context.Context, method, path string, body any) error {
	text, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, method, w.url+path, bytes.NewReader(text))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err = io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("%s %s: %s: %.2000s", method, path, response.Status, text)
	}
	return err
}
