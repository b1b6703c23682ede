package doctor

import (
	"context"
	"crypto/tls"
	"errors"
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

// A portOwner is the process that already listens on the config's gRPC address.
type portOwner struct {
	isDaemon bool
	tls      *tls.Config        // the config with which it was reached
	log      txlog.Log          // nil unless it is a daemon that answers the doctor
	status   *pb.StatusResponse // nil unless it shows doctor its status
}

// findPortOwner asks whatever listens on the gRPC port whether it is a daemon. So that no token leaks to another
// program, it sends one only if this config's daemon seems to run, or to a server that has the config's own
// certificate.
func (e *checker) findPortOwner(ctx context.Context, folderLocked bool) {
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
		token = e.statusToken()
	}
	if !e.TLS.On {
		e.askStatus(ctx, nil, token)
		return
	}
	var ours atomic.Bool
	if certificates, err := e.TLS.Load(exam.Quiet); err == nil {
		// A daemon that requires client certificates may refuse the one sent here. Its server certificate still
		// identifies it.
		if code := e.askStatus(ctx, pinnedTLS(certificates, &ours), token); ours.Load() {
			e.portOwner.isDaemon = e.portOwner.isDaemon || code == codes.Unavailable
			return
		}
	}
	e.askStatus(ctx, nil, "") // TLS may be new in the config
}

func (e *checker) askStatus(ctx context.Context, config *tls.Config, token string) codes.Code {
	options, _ := secure.Fixed(config, token) // the token has passed its check
	conn, err := rpc.Dial(e.Listen, options...)
	if err != nil {
		return codes.Unknown
	}
	e.closers = append(e.closers, conn.Close)
	shown, err := pb.NewAdminClient(conn).Status(ctx, &pb.StatusRequest{})
	code := status.Code(err)
	// A server without the service says so before it looks at a token.
	e.portOwner = portOwner{isDaemon: code == codes.OK || exam.Denied(err), tls: config, status: shown}
	if code == codes.OK || code == codes.PermissionDenied {
		e.portOwner.log = remote.Over(conn)
	}
	return code
}

// statusToken returns one of the config's tokens. It prefers one that may see the status, so that the daemon does not
// count a denied call.
func (e *checker) statusToken() (token string) {
	for _, t := range e.Tokens {
		if text, err := t.Secret.Read(); err == nil && (token == "" || t.Rights&(secure.Read|secure.Admin) != 0) {
			token = text
		}
	}
	return token
}

// pinnedTLS returns a config that trusts only a server with the given certificate. Normal verification is not possible,
// because the config does not name that certificate's authority.
func pinnedTLS(own *secure.Certificates, matched *atomic.Bool) *tls.Config {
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

func (h portOwner) servesHTTP(ctx context.Context, addr string) bool {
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
