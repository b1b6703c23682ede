package rpc

import (
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Plain removes gRPC's framing from the text of a call's error, and keeps its code.
func Plain(err error) error {
	if _, ok := err.(interface{ GRPCStatus() *status.Status }); !ok { // a wrapped one has its own text
		return err
	}
	return plain{status.Convert(err)}
}

type plain struct{ status *status.Status }

func (p plain) GRPCStatus() *status.Status { return p.status }

func (p plain) Error() string {
	text := p.status.Message()
	if quoted, ok := strings.CutPrefix(text, "connection error: desc = "); ok {
		text = strings.Trim(quoted, `"`)
		text = strings.TrimPrefix(strings.TrimPrefix(text, "transport: "), "Error while dialing: ")
	}
	_, alert, refused := strings.Cut(text, "remote error: tls: ")
	handshake, failed := strings.CutPrefix(text, "authentication handshake failed: ")
	switch {
	case refused && alert == "certificate required":
		return "it needs a client certificate, and was given none"
	case refused:
		return "it refused the TLS connection or the client certificate: " + alert
	case failed && strings.Contains(handshake, "does not look like a TLS handshake"):
		return "it does not serve TLS, and this end uses it"
	case failed:
		return "the TLS handshake failed: " + strings.ReplaceAll(strings.TrimPrefix(handshake, "tls: "), `\"`, `"`)
	case strings.HasPrefix(text, "error reading from server"):
		return "the connection broke"
	case strings.HasPrefix(text, "error reading server preface") && strings.Contains(text, "closed network connection"):
		return "it takes connections, but does not answer"
	case strings.HasPrefix(text, "error reading server preface"):
		return "it takes connections, but does not answer as a gRPC server. If it serves TLS, this end must use TLS too"
	case strings.HasPrefix(text, "unknown service logplayer.v1.Shard"):
		return "the server there is not a LogPlayer shard"
	case strings.HasPrefix(text, "unknown service logplayer.v1."):
		return "the server there is not a LogPlayer daemon"
	}
	return text
}

const atLimitPrefix = "it is at its limit of "

// AtLimit returns the error of a daemon that has as many connections or streams as it may.
func AtLimit(limit int64, what string) error {
	return status.Errorf(codes.Unavailable, "%s%d %s. Use fewer, or raise limits.%[3]s", atLimitPrefix, limit, what)
}

// IsAtLimit reports whether an error came from AtLimit.
func IsAtLimit(err error) bool {
	s := status.Convert(err)
	return s.Code() == codes.Unavailable && strings.HasPrefix(s.Message(), atLimitPrefix)
}

const standbyPrefix = "it is not the log's writer now: "

// Standby returns the error of a daemon that may become its log's writer.
func Standby(why error) error {
	return Plain(status.Error(codes.Unavailable, standbyPrefix+why.Error()))
}

// IsStandby reports whether an error came from Standby.
func IsStandby(err error) bool {
	s := status.Convert(err)
	return s.Code() == codes.Unavailable && strings.HasPrefix(s.Message(), standbyPrefix)
}

// Unreachable adds the server's role and address to an error if the call could not reach it. It passes any other error
// through Plain.
func Unreachable(role, addr string, err error) error {
	if IsStandby(err) {
		return fmt.Errorf("the %s at %s: %w", role, addr, Plain(err))
	}
	if s := status.Convert(err); s.Code() == codes.Unavailable || strings.HasPrefix(s.Message(), "unknown service") {
		return fmt.Errorf("cannot reach the %s at %s: %w", role, addr, Plain(err))
	}
	return Plain(err)
}

// Coded attaches a gRPC code to an error without changing its text.
func Coded(code codes.Code, err error) error { return coded{err, status.New(code, err.Error())} }

type coded struct {
	error
	status *status.Status
}

func (c coded) Unwrap() error              { return c.error }
func (c coded) GRPCStatus() *status.Status { return c.status }

// Invalid is for a request that is wrong in itself.
func Invalid(err error) error { return Coded(codes.InvalidArgument, err) }

// Exhausted is for a limit that is reached.
func Exhausted(err error) error { return Coded(codes.ResourceExhausted, err) }

// Conflict is for a request that does not fit the present state.
func Conflict(err error) error { return Coded(codes.FailedPrecondition, err) }

// Unavailable is for a request that the client should try again.
func Unavailable(err error) error { return Coded(codes.Unavailable, err) }
