// Package daemon wires a log, its targets and sources, and their servers together as `logplayer serve` runs them,
// and reloads the config.
package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/systemd"
	"github.com/logplayer/logplayer/internal/base/version"
	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/ingest/otlp"
	"github.com/logplayer/logplayer/internal/log/backend"
	"github.com/logplayer/logplayer/internal/log/embedded"
	"github.com/logplayer/logplayer/internal/log/kafka"
	"github.com/logplayer/logplayer/internal/log/remote"
	"github.com/logplayer/logplayer/internal/log/rows"
	"github.com/logplayer/logplayer/internal/log/server"
	"github.com/logplayer/logplayer/internal/net/admit"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/net/secure"
	"github.com/logplayer/logplayer/internal/ops/control"
	"github.com/logplayer/logplayer/internal/ops/status"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/wal"
)

// maxPlainRequest bounds every request but those of producers, which the gate takes in itself.
const maxPlainRequest = 4 << 20

// A Daemon has its ports, its log and its stores, and is ready to run.
type Daemon struct {
	load         func() (config.Config, error)
	logger       *slog.Logger
	started      time.Time
	grpc, http   net.Listener // http may be nil
	listeners    []listener
	certificates *secure.Certificates // nil without TLS
	guard        secure.Guard
	gate         *admit.Gate
	log          backend.Backend
	logServer    *server.Server
	otlp         *otlp.Receiver
	control      *control.Controller
	monitor      *status.Monitor

	reloading sync.Mutex
	refusal   atomic.Pointer[string] // of the last reload
}

// Open takes everything that the daemon needs, or nothing. It calls load for the config, now and
// at each reload.
func Open(ctx context.Context, load func() (config.Config, error), logger *slog.Logger) (*Daemon, error) {
	c, err := load()
	if err != nil {
		return nil, err
	}
	d := &Daemon{load: load, logger: logger, started: time.Now()}
	d.gate = admit.New(c.Limits.Connections, c.Limits.Streams, c.Limits.BufferedBytes)
	if err := d.open(ctx, c); err != nil {
		for _, l := range d.sockets() {
			_ = l.Close() // never served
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
		d.certificates, err = c.TLS.Load(d.logger)
		if err != nil {
			return err
		}
	}
	d.grpc, err = openSocket(c.Listen, c.MayBeExposed(), "--listen")
	if err != nil {
		return err
	}
	if addr := c.HTTPAddr(); addr != "" {
		d.http, err = openSocket(addr, c.MayBeExposed(), "--http")
		if err != nil {
			return err
		}
	}
	if err := d.openListeners(c); err != nil {
		return err
	}
	d.log, err = openLog(c, d.logger)
	if err != nil {
		return err
	}
	d.control, err = control.Open(c, d.log, d.logger)
	if err != nil {
		return err
	}
	d.logServer, d.monitor = server.New(d.log), status.New(d.log, d.control, d.ownStatus)
	d.logServer.CheckTable, d.logServer.CheckDrop = d.control.CheckTable, d.control.CheckDrop
	d.otlp = otlp.New(d.logServer, d.gate)
	_, err = d.apply(ctx, c) // which sets the holds before anything can be trimmed
	return err
}

// openLog is the one place that asks which kind of log a daemon has.
func openLog(c config.Config, logger *slog.Logger) (backend.Backend, error) {
	switch {
	case c.Log.OnKafka():
		if err := c.StrandedLog(); err != nil {
			logger.Warn(err.Error())
		}
		log, err := kafka.Open(c.Log.KafkaOptions(logger))
		if err != nil {
			return nil, fmt.Errorf("log: %w", err)
		}
		return kafka.NewBackend(log, c.Log.Name, c.Log.PlaysOnly), nil
	case c.Log.Addr != "":
		options, err := c.Log.Credentials.DialOptions(logger)
		if err != nil {
			return nil, fmt.Errorf("log: %w", err)
		}
		return remote.Dial(c.Log.Addr, options...)
	}
	log, err := embedded.Open(c.Log.Name, wal.Options{Dir: c.LogDir(), Retain: c.Log.Retain, MaxBytes: c.Log.MaxBytes, Logger: logger})
	if err != nil {
		return nil, err
	}
	log.SetFirst(c.PoolFirst)
	return log, nil
}

const exposedRemedy = "Use 127.0.0.1, or set `tls` and `tokens` in the config, or allow it with `insecure: true` or --insecure"

func openSocket(addr string, exposed bool, flag string) (net.Listener, error) {
	listener, err := rpc.Listen(addr, exposed)
	if errors.Is(err, rpc.ErrExposed) {
		return nil, problem.Errorf("%w", err).Fix("%s", exposedRemedy)
	} else if err != nil {
		return nil, problem.Errorf("%w", err).Fix("Choose another address with %s", flag)
	}
	return listener, nil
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
	services := rpc.NewServer(maxPlainRequest, slices.Concat(guarded, d.gate.ServerOptions())...)
	pb.RegisterLogServer(services, guardedLog{d.logServer, d})
	pb.RegisterRowsServer(services, rows.New(d.log))
	pb.RegisterAdminServer(services, admin{&control.Admin{Controller: d.control}, d})
	d.otlp.Register(services)

	group, ctx := errgroup.WithContext(ctx)
	details := []any{"listen", d.Addr()}
	if d.http != nil {
		details = append(details, "http", d.http.Addr().String())
		group.Go(func() error { return d.serveHTTP(ctx) })
	}
	for _, l := range d.listeners {
		details = append(details, l.Key, l.socket.Addr().String())
		group.Go(func() error { d.serveListener(ctx, l); return nil })
	}
	d.logger.Info("serving", append(details, "targets", len(d.control.Setup().Targets), "version", version.String())...)
	group.Go(func() error { return rpc.Serve(ctx, services, d.gate.Listener(d.grpc)) })
	group.Go(func() error { d.log.Run(ctx, host{d.control, d.grpc.Addr().(*net.TCPAddr)}); return nil })
	group.Go(func() error { d.control.Run(ctx); return nil })
	group.Go(func() error { d.monitor.Run(ctx); return nil })
	group.Go(func() error { d.reloadOn(ctx, hangups); return nil })
	group.Go(func() error { systemd.Attend(ctx, d.logger, func() { d.monitor.Probe(ctx) }); return nil })
	err := group.Wait()
	d.logServer.Wait()
	return errors.Join(err, d.close())
}

func (d *Daemon) close() (err error) {
	if d.control != nil {
		err = d.control.Close()
	}
	if d.log != nil {
		err = errors.Join(err, d.log.Close())
	}
	return err
}

// A host is the daemon as its log sees it.
type host struct {
	*control.Controller
	addr *net.TCPAddr
}

// Address has the machine's name in place of an address that stands for all of its own.
func (h host) Address() string {
	if name, err := os.Hostname(); err == nil && h.addr.IP.IsUnspecified() {
		return net.JoinHostPort(name, fmt.Sprint(h.addr.Port))
	}
	return h.addr.String()
}
