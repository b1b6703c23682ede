// Package daemon puts a log, a player and their servers together as `logplayer serve` runs them.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/logservice"
	"github.com/logplayer/logplayer/internal/player"
	"github.com/logplayer/logplayer/internal/rpc"
	"github.com/logplayer/logplayer/internal/txlog"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/wal"
)

// LogFolder is where the embedded log lies within the data folder.
const LogFolder = "log"

// A Daemon has its ports, its log and its stores, and is ready to run.
type Daemon struct {
	logger     *slog.Logger
	grpc, http net.Listener        // http may be nil
	embedded   *logservice.Service // nil if the log is remote
	logServer  *logservice.Server
	options    player.Options
	player     *player.Player
	closers    []io.Closer
}

// Open takes everything that the daemon needs, or nothing.
func Open(ctx context.Context, c config.Config, logger *slog.Logger) (*Daemon, error) {
	d := &Daemon{logger: logger, options: player.Options{LogName: c.Log.Name, Logger: logger}}
	if err := d.open(ctx, c); err != nil {
		for _, l := range []net.Listener{d.grpc, d.http} {
			if l != nil {
				_ = l.Close() // never served
			}
		}
		return nil, errors.Join(err, d.close())
	}
	return d, nil
}

func (d *Daemon) open(ctx context.Context, c config.Config) (err error) {
	if d.grpc, err = listen(c.Listen, c.Insecure, "--listen"); err != nil {
		return err
	}
	if addr := c.HTTPAddr(); addr != "" {
		if d.http, err = listen(addr, c.Insecure, "--http"); err != nil {
			return err
		}
	}
	if err := d.openLog(c); err != nil {
		return err
	}
	for _, t := range c.Targets {
		store, err := t.URL.Open(t.Credentials, d.logger)
		if err != nil {
			return fmt.Errorf("target %s: %w", t.Name, err)
		}
		d.closers = append(d.closers, store)
		d.options.Targets = append(d.options.Targets, player.Target{Name: t.Name, Store: store, Selector: t.Selector, Hold: t.Hold})
	}
	d.player = player.New(d.options)
	if d.embedded != nil {
		return d.player.SetHolds(ctx)
	}
	return nil
}

func listen(addr string, insecure bool, flag string) (net.Listener, error) {
	listener, err := rpc.Listen(addr, insecure)
	if errors.Is(err, rpc.ErrExposed) {
		return nil, fmt.Errorf("%w. Use 127.0.0.1, or allow it with `insecure: true` or --insecure", err)
	} else if err != nil {
		return nil, fmt.Errorf("%w. Choose another address with %s", err, flag)
	}
	return listener, nil
}

func (d *Daemon) openLog(c config.Config) error {
	if c.Log.Addr != "" {
		conn, err := rpc.Dial(c.Log.Addr)
		if err != nil {
			return err
		}
		d.closers = append(d.closers, conn)
		d.options.Log, d.options.Remote = txlog.Remote(conn), true
		d.logServer = logservice.NewRelay(d.options.Log, "grpc://"+c.Log.Addr)
		return nil
	}
	dir := filepath.Join(c.Data, LogFolder)
	service, err := logservice.Open(c.Log.Name, wal.Options{Dir: dir, Retain: c.Log.Retain, MaxBytes: c.Log.MaxBytes, Logger: d.logger})
	if err != nil {
		return err
	}
	d.closers = append(d.closers, service)
	d.embedded, d.options.Log, d.logServer = service, service, logservice.NewServer(service)
	return nil
}

// Addr returns the gRPC address.
func (d *Daemon) Addr() string { return d.grpc.Addr().String() }

// Run serves until ctx ends, and then closes everything.
func (d *Daemon) Run(ctx context.Context) error {
	admin := &admin{daemon: d}
	server := rpc.NewServer(rpc.MaxRequest)
	pb.RegisterLogServer(server, d.logServer)
	pb.RegisterAdminServer(server, admin)

	group, ctx := errgroup.WithContext(ctx)
	details := []any{"listen", d.Addr()}
	if d.http != nil {
		details = append(details, "http", d.http.Addr().String())
		group.Go(func() error { return serveHTTP(ctx, d.http, admin) })
	}
	d.logger.Info("serving", append(details, "targets", len(d.options.Targets))...)
	group.Go(func() error { return rpc.Serve(ctx, server, d.grpc) })
	group.Go(func() error { d.player.Run(ctx); return nil })
	if d.embedded != nil {
		group.Go(func() error { d.embedded.Run(ctx); return nil })
	}
	err := group.Wait()
	d.logServer.Wait()
	return errors.Join(err, d.close())
}

func (d *Daemon) close() (err error) {
	for _, c := range slices.Backward(d.closers) {
		err = errors.Join(err, c.Close())
	}
	return err
}
