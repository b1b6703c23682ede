package compute

import (
	"context"
	"os"
	"path/filepath"
	"regexp"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/base/proc"
)

// A daemon is the product's binary, and a client of it.
type daemon struct {
	*proc.Server
	*client.Client
}

var targetLine = regexp.MustCompile(`(?m)^(.*grpc://)[\d.:]+(.*)$`)

// startDaemon runs one of the example's configs, for the given targets or with none.
func (r *run) startDaemon(ctx context.Context, parent, config string, targets ...*proc.Server) (*daemon, error) {
	text, err := os.ReadFile(r.example(config))
	if err != nil {
		return nil, err
	}
	text = targetLine.ReplaceAllFunc(text, func(line []byte) []byte {
		if len(targets) == 0 {
			return nil
		}
		line, targets = targetLine.ReplaceAll(line, []byte("${1}"+targets[0].Addr+"${2}")), targets[1:]
		return line
	})
	dir, err := os.MkdirTemp(parent, "")
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, config)
	if err := os.WriteFile(path, text, 0o600); err != nil {
		return nil, err
	}
	d := &daemon{Server: proc.New(r.LogPlayer, "serve", "--config", path, "--data", filepath.Join(dir, "data"))}
	if err := d.Start(ctx); err != nil {
		return nil, err
	}
	d.Client, err = client.New(d.Addr, client.Options{})
	if err != nil {
		d.Kill()
		return nil, err
	}
	return d, nil
}

func (d *daemon) stop() {
	d.Close()
	d.Kill()
}
