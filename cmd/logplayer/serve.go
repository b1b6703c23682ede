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
	"github.com/logplayer/logplayer/internal/connector/all"
	"github.com/logplayer/logplayer/internal/daemon"
	"github.com/logplayer/logplayer/internal/net/rpc"
)

type serveFlags struct {
	file, data   string
	listen, http address
	insecure     bool
	targets      []string
	format       logFormat
}

func serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:     "serve",
		Short:   "Run the daemon: keep the log and deliver it",
		Long:    "Run the daemon: keep the log and deliver it. Flags override the config file, and add to its targets.\nSIGHUP reloads the file.",
		Example: "  logplayer serve --target kv=grpc://127.0.0.1:7700 --target copy=bolt://./copy",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			defer heap.Tune()()
			hangups := make(chan os.Signal, 1)
			signal.Notify(hangups, syscall.SIGHUP) // before opening, during which one would end the process
			d, err := daemon.Open(cmd.Context(), f.config, f.format.logger())
			if err != nil {
				return err
			}
			return d.Run(cmd.Context(), hangups)
		},
	}
	f.register(cmd)
	return cmd
}

// register adds the flags that say what the daemon is, which doctor takes too.
func (f *serveFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.file, "config", "", "the YAML config `FILE`")
	cmd.Flags().StringVar(&f.data, "data", "", "the `DIR` that holds the log (default ./data)")
	cmd.Flags().Var(&f.listen, "listen", "where to serve gRPC (default "+config.DefaultListen+")")
	cmd.Flags().Var(&f.http, "http",
		"where to serve the status page, /metrics, /healthz and /readyz (default "+config.DefaultHTTP+", if gRPC is on its default port)")
	cmd.Flags().StringArrayVar(&f.targets, "target", nil, "a target for the whole log, as `NAME=URL` with a URL as in the config; may be repeated")
	insecureFlag(cmd, &f.insecure)
	f.format.flag(cmd)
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
	for _, flag := range f.targets {
		name, text, ok := strings.Cut(flag, "=")
		if !ok {
			return c, usagef("--target %q: expected NAME=URL", rpc.Redact(flag))
		}
		target, _, err := all.Connectors.Target(text, ".")
		if err == nil {
			err = c.AddTarget(config.Target{Name: name, Target: target, Hold: true})
		}
		if err != nil {
			return c, usagef("--target: %w", err)
		}
	}
	return c, nil
}
