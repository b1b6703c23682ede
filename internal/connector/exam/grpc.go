package exam

import (
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/net/secure"
)

// Dial returns nil if there is no point in trying.
func Dial(s Report, addr string, c secure.Credentials) *grpc.ClientConn {
	options, err := c.DialOptions(Quiet)
	var conn *grpc.ClientConn
	if err == nil {
		conn, err = rpc.Dial(addr, options...)
	}
	if err != nil {
		s.Fault(addr+" was not tried, since its tls or token cannot be used", "Fix those first")
	}
	return conn
}

// Unreachable reports a failed call to a server in a role, such as "shard".
func Unreachable(s Report, role, addr string, err error) {
	switch {
	case status.Code(err) == codes.DeadlineExceeded:
		s.Fault(fmt.Sprintf("the %s at %s does not answer within %v", role, addr, Timeout), "Check the address, the network between, and whether the "+role+" hangs")
	case Denied(err):
		s.Fault(fmt.Sprintf("the %s at %s refuses the call: %v", role, addr, rpc.Plain(err)), "Set `token` to one that the "+role+" takes from a player")
	default:
		s.Failed(rpc.Unreachable(role, addr, err), "Start the "+role+", or correct `url` and `tls` to match it")
	}
}

// Denied reports whether a server has refused a call for its token.
func Denied(err error) bool {
	return status.Code(err) == codes.Unauthenticated || status.Code(err) == codes.PermissionDenied
}
