package admit

import (
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestGRPCWithoutTheMethodsIsRefused(t *testing.T) {
	check.OK(t, CheckTransport(t.Context()))
	type changed interface{ ReadMessageHeader(size int) error }
	check.Error(t, checkTransport[changed](t.Context()), "this build has gRPC 1.", "go.mod")
}
