package kafka

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"github.com/logplayer/logplayer/bench/internal/peer"
	"github.com/logplayer/logplayer/internal/base/proc"
)

// A Worker is Kafka Connect in one process, which must be killed.
type Worker struct {
	*peer.Server
	url string
}

const workerProperties = `bootstrap.servers=%s
listeners=http://%s
plugin.path=%s
plugin.discovery=service_load
offset.storage.file.filename=%s
key.converter=org.apache.kafka.connect.json.JsonConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
producer.enable.metrics.push=false
consumer.enable.metrics.push=false
`

// StartWorker starts a worker from a folder of jars, with the plugins of another and its files under dir.
func StartWorker(ctx context.Context, broker *Broker, jars, plugins, dir string) (*Worker, error) {
	addrs, err := proc.FreeAddrs(1)
	if err != nil {
		return nil, err
	}
	config := filepath.Join(dir, "connect.properties")
	if err := os.WriteFile(config, fmt.Appendf(nil, workerProperties, broker.addr, addrs[0], plugins, filepath.Join(dir, "offsets")), 0o600); err != nil {
		return nil, err
	}
	w := &Worker{url: "http://" + addrs[0] + "/connectors"}
	// Its own start script gives it twice a broker's heap.
	w.Server, err = peer.Start(ctx, java(ctx, jars, "-Xmx2G", "org.apache.kafka.connect.cli.ConnectStandalone", config), func(ctx context.Context) error {
		return w.call(ctx, http.MethodGet, "", nil)
	})
	if err != nil {
		return nil, err
	}
	return w, nil
}

// Configure creates or changes a connector.
func (w *Worker) Configure(ctx context.Context, name string, config map[string]string) error {
	return w.call(ctx, http.MethodPut, "/"+name+"/config", config)
}

// SetRunning stops a connector's tasks, or starts them again.
func (w *Worker) SetRunning(ctx context.Context, name string, running bool) error {
	action := "/stop"
	if running {
		action = "/resume"
	}
	return w.call(ctx, http.MethodPut, "/"+name+action, nil)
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
