package doctor

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"syscall"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/log/remote"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/net/secure"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// A holder is whatever listens on the config's gRPC address already.
type holder struct {
	isDaemon bool
	tls      *tls.Config        // that it was reached with
	log      txlog.Log          // nil unless it is a daemon that answers the doctor
	status   *pb.StatusResponse // nil unless it lets the doctor see that
}

func (e *examination) checkPorts(ctx context.Context, grpc, web exam.Report, log *knownLog) {
	switch free, taken := e.checkPort(grpc, e.Listen); {
	case free != nil:
		defer free.Close() // so that the same port for HTTP is not free too
	case !taken:
	case !e.holder.isDaemon:
		inUse(grpc, e.Listen)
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
	case e.holder.isDaemon && e.holder.servesHTTP(ctx, addr):
		web.OK("%s is held by a LogPlayer daemon that already runs", addr)
	default:
		inUse(web, addr)
	}
}

// checkPort reports on an address, unless it is taken.
func (e *examination) checkPort(s exam.Report, addr string) (free net.Listener, taken bool) {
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

// checkExposure tells whether the daemon would agree to listen on an address.
func (e *examination) checkExposure(s exam.Report, addr string) bool {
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

func inUse(s exam.Report, addr string) {
	s.Fault(addr+" is in use, and not by a LogPlayer daemon with this config",
		fmt.Sprintf("Choose another `%s`, or stop the program that holds it: ss -ltnp 'sport = :%s'", s.Subject, portOf(addr)))
}

func portOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr) // the config has checked it
	return port
}

// findHolder asks whatever has the gRPC port whether it is a daemon. It shows a token only if
// one of this config seems to run, or to a server that has the config's own certificate.
func (e *examination) findHolder(ctx context.Context, folderLocked bool) {
	if free, err := rpc.Listen(e.Listen, e.MayBeExposed()); err == nil {
		_ = free.Close() // never served
		return
	} else if !errors.Is(err, syscall.EADDRINUSE) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, exam.Timeout)
	defer cancel()
	var token string
	if e.TLS.On || folderLocked {
		token = e.tokenToLook()
	}
	if !e.TLS.On {
		e.ask(ctx, nil, token)
		return
	}
	var ours atomic.Bool
	if certificates, err := e.TLS.Load(exam.Quiet); err == nil {
		// A daemon that wants a client certificate may refuse its own, and is known by it all the same.
		if code := e.ask(ctx, pinned(certificates, &ours), token); ours.Load() {
			e.holder.isDaemon = e.holder.isDaemon || code == codes.Unavailable
			return
		}
	}
	e.ask(ctx, nil, "") // TLS may be new in the config
}

func (e *examination) ask(ctx context.Context, config *tls.Config, token string) codes.Code {
	options, _ := secure.Fixed(config, token) // the token has passed its check
	conn, err := rpc.Dial(e.Listen, options...)
	if err != nil {
		return codes.Unknown
	}
	e.closers = append(e.closers, conn.Close)
	shown, err := pb.NewAdminClient(conn).Status(ctx, &pb.StatusRequest{})
	code := status.Code(err)
	// A server without the service says so before it looks at a token.
	e.holder = holder{isDaemon: code == codes.OK || exam.Denied(err), tls: config, status: shown}
	if code == codes.OK || code == codes.PermissionDenied {
		e.holder.log = remote.Over(conn)
	}
	return code
}

// tokenToLook prefers a token that may see the status, so that the daemon counts no refusal.
func (e *examination) tokenToLook() (token string) {
	for _, t := range e.Tokens {
		if text, err := t.Secret.Read(); err == nil && (token == "" || t.Rights&(secure.Read|secure.Admin) != 0) {
			token = text
		}
	}
	return token
}

// pinned trusts only a server with the given certificate, whose authority the config does not name.
func pinned(own *secure.Certificates, matched *atomic.Bool) *tls.Config {
	config := own.Client()
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if !state.PeerCertificates[0].Equal(own.Own()) {
			return errors.New("it has another certificate")
		}
		matched.Store(true)
		return nil
	}
	return config
}

func (h holder) servesHTTP(ctx context.Context, addr string) bool {
	url, transport := "http://"+addr+"/healthz", &http.Transport{DisableKeepAlives: true}
	if h.tls != nil {
		url, transport.TLSClientConfig = "https://"+addr+"/healthz", h.tls.Clone()
		transport.TLSClientConfig.GetClientCertificate = nil // this page needs none, and refuses a wrong one
	}
	ctx, cancel := context.WithTimeout(ctx, exam.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}
