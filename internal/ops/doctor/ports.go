package doctor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"syscall"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/ingest/registry"
	"github.com/logplayer/logplayer/internal/net/rpc"
)

func (e *checker) checkPorts(ctx context.Context, grpc, web exam.Report, log *logInfo) {
	switch free, taken := e.checkPort(grpc, e.Listen); {
	case free != nil:
		defer free.Close() // so that the same port for HTTP is not free too
	case !taken:
	case !e.portOwner.isDaemon:
		reportPortInUse(grpc, e.Listen)
	case e.Log.Embedded() && !log.locked:
		grpc.Warn(fmt.Sprintf("%s is held by a LogPlayer daemon, which does not run on %s", e.Listen, e.Data),
			"If this config is for that daemon, give it the same `data`. If it is for another, give it its own `listen`")
	default:
		grpc.OK("%s is held by a LogPlayer daemon that already runs", e.Listen)
	}
	addr := e.HTTPAddr()
	if addr == "" {
		web.OK("off, so there is no status page and no /metrics")
		return
	}
	switch free, taken := e.checkPort(web, addr); {
	case free != nil:
		_ = free.Close() // never served
	case !taken:
	case portOf(addr) == portOf(e.Listen):
		web.Fault(addr+" is the port of `listen` too", "Give `http` a port of its own")
	case e.portOwner.isDaemon && e.portOwner.servesHTTP(ctx, addr):
		web.OK("%s is held by a LogPlayer daemon that already runs", addr)
	default:
		reportPortInUse(web, addr)
	}
}

func (e *checker) checkListener(s exam.Report, l config.Listener) {
	others := []string{e.Listen, e.HTTPAddr()}
	for _, other := range e.Listeners() {
		if other.Key != l.Key {
			others = append(others, other.Addr)
		}
	}
	if slices.Contains(others, l.Addr) && portOf(l.Addr) != "0" {
		s.Fault(l.Addr+" is the address of another listener too", fmt.Sprintf("Give `%s` a port of its own", l.Key))
		return
	}
	switch free, taken := e.checkPort(s, l.Addr); {
	case free != nil:
		_ = free.Close() // never served
	case !taken:
	case e.portOwner.isDaemon:
		s.OK("%s is in use, and a LogPlayer daemon already runs", l.Addr)
	default:
		reportPortInUse(s, l.Addr)
	}
}

func (e *checker) checkRegistry(ctx context.Context, s exam.Report) {
	if e.Kafka.Registry == "" {
		return
	}
	if err := registry.New(e.Kafka.Registry).Check(ctx); err != nil {
		s.Failed(err, "Check `registry`")
	} else {
		s.OK("its schema registry answers")
	}
}

// checkPort reports on an address and returns a listener if it is free. If it is taken, the caller must report that.
func (e *checker) checkPort(s exam.Report, addr string) (free net.Listener, taken bool) {
	if !e.checkExposure(s, addr) {
		return nil, false
	}
	free, err := rpc.Listen(addr, true)
	switch {
	case err == nil:
		s.OK("%s is free", addr)
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, true
	default:
		s.Failed(err, fmt.Sprintf("Set `%s` to an address of this machine, with a port from 1024 up", s.Subject))
	}
	return free, false
}

// checkExposure reports whether the daemon would agree to listen on an address.
func (e *checker) checkExposure(s exam.Report, addr string) bool {
	guarded := e.Config
	guarded.Insecure = false
	switch resolved, err := net.ResolveTCPAddr("tcp", addr); {
	case err != nil || resolved.IP.IsLoopback(): // listening says what is wrong with it
	case guarded.MayBeExposed():
		s.OK("%s is open to other machines, with TLS and tokens or client certificates", addr)
	case e.Insecure:
		s.Warn(addr+" is open to other machines, without both TLS and tokens or client certificates",
			"Unless the network is private, set `tls` and `tokens`, and drop `insecure`")
	default:
		s.Fault(fmt.Sprintf("%s is refused: %v", addr, rpc.ErrExposed), "Use 127.0.0.1, or set `tls` and `tokens`, or allow it with `insecure: true`")
		return false
	}
	return true
}

func reportPortInUse(s exam.Report, addr string) {
	s.Fault(addr+" is in use, and not by a LogPlayer daemon with this config",
		fmt.Sprintf("Choose another `%s`, or stop the program that holds it: ss -ltnp 'sport = :%s'", s.Subject, portOf(addr)))
}

func portOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr) // the config has checked it
	return port
}
