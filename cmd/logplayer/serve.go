package main

import (
	"cmp"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/logplayer/logplayer/internal/base/heap"
	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/all"
	"github.com/logplayer/logplayer/internal/daemon"
	"github.com/logplayer/logplayer/internal/net/rpc"
)

type serveFlags struct {
	file, data       string
	listen, http     address
	insecure         bool
	sources, targets []string
	format           logFormat
}

func serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:     "serve",
		Short:   "Run the daemon: keep the log and deliver it",
		Long:    "Run the daemon: keep the log and deliver it. Flags override the config file, and add to its sources and targets.\nSIGHUP reloads the file.",
		Example: "  logplayer serve --source shop=postgres://app@db/shop --target copy=postgres://app@new/shop\n  logplayer serve --target kv=grpc://127.0.0.1:7700 --target copy=bolt://./copy",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			defer heap.Tune()()
			hangups := make(chan os.Signal, 1)
			signal.Notify(hangups, syscall.SIGHUP) // before opening, during which one would end the process
			screen := new(copyDisplay)
			d, err := daemon.Open(cmd.Context(), f.config, f.format.logger(screen))
			if err != nil {
				return err
			}
			defer screen.follow(cmd.Context(), d.SourceStatus)()
			return d.Run(cmd.Context(), hangups)
		},
	}
	f.register(cmd)
	return cmd
}

// register adds the flags that say what the daemon is, which doctor takes too.
func (f *serveFlags) register(cmd *cobra.Command) {
	f.registerEndpoints(cmd)
	cmd.Flags().StringVar(&f.data, "data", "", "the `DIR` that holds the log (default ./data)")
	cmd.Flags().Var(&f.listen, "listen", "where to serve gRPC (default "+config.DefaultListen+")")
	cmd.Flags().Var(&f.http, "http",
		"where to serve the status page, /metrics, /healthz and /readyz (default "+config.DefaultHTTP+", if gRPC is on its default port)")
	insecureFlag(cmd, &f.insecure)
	f.format.flag(cmd)
}

func (f *serveFlags) registerEndpoints(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.file, "config", "", "the YAML config `FILE`")
	cmd.Flags().StringArrayVar(&f.sources, "source", nil, "a database to follow with all its tables, as `NAME=URL`; may be repeated")
	cmd.Flags().StringArrayVar(&f.targets, "target", nil, "a target for the whole log, as `NAME=URL` with a URL as in the config; may be repeated")
}

func insecureFlag(cmd *cobra.Command, insecure *bool) {
	cmd.Flags().BoolVar(insecure, "insecure", false, "allow listening beyond loopback, without TLS and tokens or client certificates")
}

func (f *serveFlags) config() (c config.Config, err error) {
	c = config.Default()
	if f.file != "" {
		c, err = config.Load(f.file, all.Connectors)
		if err != nil {
			return c, err
		}
	}
	c.Data = cmp.Or(f.data, c.Data)
	c.Listen = cmp.Or(f.listen.hostPort, c.Listen)
	c.HTTP = cmp.Or(f.http.hostPort, c.HTTP)
	c.Insecure = c.Insecure || f.insecure
	err = cmp.Or(addEach("source", f.sources, c.AddSource), addEach("target", f.targets, c.AddTarget))
	return c, err
}

func addEach(flag string, values []string, add func(name, url string, connectors connector.Table) error) error {
	for _, value := range values {
		name, url, ok := strings.Cut(value, "=")
		if !ok || strings.Contains(name, "://") {
			return usagef("--%s %q: expected NAME=URL", flag, rpc.Redact(value))
		}
		if err := add(name, url, all.Connectors); err != nil {
			return usagef("--%s: %w", flag, err)
		}
	}
	return nil
}
