// Package daemon puts a log, a player and their servers together as `logplayer serve` runs them.
package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/internal/admit"
	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/kafkalog"
	"github.com/logplayer/logplayer/internal/logservice"
	"github.com/logplayer/logplayer/internal/notify"
	"github.com/logplayer/logplayer/internal/opstate"
	"github.com/logplayer/logplayer/internal/player"
	"github.com/logplayer/logplayer/internal/rowservice"
	"github.com/logplayer/logplayer/internal/rpc"
	"github.com/logplayer/logplayer/internal/secure"
	"github.com/logplayer/logplayer/internal/systemd"
	"github.com/logplayer/logplayer/internal/txlog"
	"github.com/logplayer/logplayer/internal/version"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/wal"
)

// LogFolder is where the embedded log lies within the data folder.
const LogFolder = "log"

// maxPlainRequest bounds every request but those of producers, which the gate takes in itself.
const maxPlainRequest = 4 << 20

// A Daemon has its ports, its log and its stores, and is ready to run.
type Daemon struct {
	load         func() (config.Config, error)
	logger       *slog.Logger
	started      time.Time
	grpc, http   net.Listener         // http may be nil
	certificates *secure.Certificates // nil without TLS
	guard        secure.Guard
	gate         *admit.Gate
	log          txlog.Log
	embedded     *logservice.Service               // nil if the log is elsewhere
	kafka        *kafkalog.Log                     // nil unless it is there
	candidate    *candidate                        // nil unless the daemon may write it there
	writer       atomic.Pointer[logservice.Writer] // nil while another daemon writes the log
	drained      atomic.Bool
	logServer    *logservice.Server
	state        *opstate.State
	player       *player.Player
	trend        trend
	ages         ages
	closers      []io.Closer
	closing      sync.WaitGroup // stores that a reload has left
	seeders      seeders
	seeded       notify.Bell
	untaken      untakenTables
	reconfigured notify.Bell

	// acting makes reloads and operators' actions take turns.
	acting  sync.Mutex
	setup   atomic.Pointer[setup]
	refusal atomic.Pointer[string] // of the last reload
}

// Open takes everything that the daemon needs, or nothing. It calls load for the config, now and
// at each reload.
func Open(ctx context.Context, load func() (config.Config, error), logger *slog.Logger) (*Daemon, error) {
	c, err := load()
	if err != nil {
		return nil, err
	}
	d := &Daemon{load: load, logger: logger, started: time.Now(), seeded: notify.NewBell(), reconfigured: notify.NewBell()}
	d.gate = admit.New(c.Limits.Connections, c.Limits.Streams, c.Limits.BufferedBytes)
	d.setup.Store(new(setup))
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
	if err := admit.CheckTransport(ctx); err != nil {
		return err
	}
	if c.TLS.On {
		if d.certificates, err = c.TLS.Load(d.logger); err != nil {
			return err
		}
	}
	if d.grpc, err = listen(c.Listen, c.MayBeExposed(), "--listen"); err != nil {
		return err
	}
	if addr := c.HTTPAddr(); addr != "" {
		if d.http, err = listen(addr, c.MayBeExposed(), "--http"); err != nil {
			return err
		}
	}
	if err := d.openLog(c); err != nil {
		return err
	}
	if d.state, err = opstate.Open(c.Data); err != nil {
		return err
	}
	d.closers = append(d.closers, d.state)
	options := player.Options{Log: d.log, LogName: c.Log.Name, Remote: d.embedded == nil, Logger: d.logger, Found: d.state.Found}
	if c.Log.Addr == "" {
		options.Untaken = d.sawTable
	}
	d.player = player.New(options)
	// This sets the holds before anything can be trimmed.
	return d.apply(ctx, c)
}

const exposedRemedy = "Use 127.0.0.1, or set `tls` and `tokens` in the config, or allow it with `insecure: true` or --insecure"

func listen(addr string, exposed bool, flag string) (net.Listener, error) {
	listener, err := rpc.Listen(addr, exposed)
	if errors.Is(err, rpc.ErrExposed) {
		return nil, fmt.Errorf("%w. %s", err, exposedRemedy)
	} else if err != nil {
		return nil, fmt.Errorf("%w. Choose another address with %s", err, flag)
	}
	return listener, nil
}

func (d *Daemon) openLog(c config.Config) error {
	if c.Log.OnKafka() {
		if err := Stranded(c); err != nil {
			d.logger.Warn(err.Error())
		}
		return d.openKafka(c.Log)
	}
	if c.Log.Addr != "" {
		options, err := c.Log.Credentials.DialOptions(d.logger)
		if err != nil {
			return fmt.Errorf("log: %w", err)
		}
		conn, err := rpc.Dial(c.Log.Addr, options...)
		if err != nil {
			return err
		}
		d.closers = append(d.closers, conn)
		d.log = txlog.Remote(conn)
		d.logServer = logservice.NewRelay(d.log, "grpc://"+c.Log.Addr)
		return nil
	}
	dir := filepath.Join(c.Data, LogFolder)
	service, err := logservice.Open(c.Log.Name, wal.Options{Dir: dir, Retain: c.Log.Retain, MaxBytes: c.Log.MaxBytes, Logger: d.logger})
	if err != nil {
		return err
	}
	d.closers = append(d.closers, service)
	d.writer.Store(service.Writer)
	service.SetFirst(c.PoolFirst)
	d.embedded, d.log, d.logServer = service, service, logservice.NewServer(service)
	return nil
}

// Addr returns the gRPC address.
func (d *Daemon) Addr() string { return d.grpc.Addr().String() }

// tlsConfig returns nil without TLS.
func (d *Daemon) tlsConfig(clients tls.ClientAuthType) *tls.Config {
	if d.certificates == nil {
		return nil
	}
	return d.certificates.Server(clients)
}

// Run serves until ctx ends, and then closes everything. It reloads on each of the signals.
func (d *Daemon) Run(ctx context.Context, hangups <-chan os.Signal) error {
	guarded := d.guard.ServerOptions(d.tlsConfig(tls.RequireAndVerifyClientCert), needs)
	server := rpc.NewServer(maxPlainRequest, slices.Concat(guarded, d.gate.ServerOptions())...)
	pb.RegisterLogServer(server, guardedLog{d.logServer, d})
	pb.RegisterRowsServer(server, rowservice.New(d.log))
	pb.RegisterAdminServer(server, &admin{Daemon: d})

	group, ctx := errgroup.WithContext(ctx)
	details := []any{"listen", d.Addr()}
	if d.http != nil {
		details = append(details, "http", d.http.Addr().String())
		group.Go(func() error { return d.serveHTTP(ctx) })
	}
	d.logger.Info("serving", append(details, "targets", len(d.setup.Load().Targets), "version", version.String())...)
	group.Go(func() error { return rpc.Serve(ctx, server, d.gate.Listener(d.grpc)) })
	group.Go(func() error { d.player.Run(ctx); return nil })
	group.Go(func() error { d.reloadOn(ctx, hangups); return nil })
	group.Go(func() error { d.resumeSeeded(ctx); return nil })
	group.Go(func() error { d.watch(ctx); return nil })
	group.Go(func() error { d.lookBack(ctx); return nil })
	group.Go(func() error { systemd.Attend(ctx, d.logger, func() { d.sample(ctx) }); return nil })
	if d.embedded != nil {
		group.Go(func() error { d.embedded.Run(ctx); return nil })
	}
	if d.candidate != nil {
		group.Go(func() error { d.kafka.Campaign(ctx, d.candidate); return nil })
		group.Go(func() error { d.candidate.followWriter(ctx); return nil })
	}
	err := group.Wait()
	d.logServer.Wait()
	return errors.Join(err, d.close())
}

func (d *Daemon) close() error {
	d.acting.Lock()
	defer d.acting.Unlock()
	d.seeders.keep(nil)
	switchSources(d.setup.Load(), new(setup))
	d.closing.Wait()
	err := d.setup.Load().closeUnusedBy(new(setup))
	for _, c := range slices.Backward(d.closers) {
		err = errors.Join(err, c.Close())
	}
	return err
}
