package daemon_test

import (
	"errors"
	"io"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/net/secure"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/daemontest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

func tokenOf(right string) string { return "the-token-for-" + right }

func guarded(t *testing.T, more string) *daemontest.Daemon {
	for _, right := range []string{"append", "read", "admin"} {
		t.Setenv("TOKEN_"+right, tokenOf(right))
	}
	return daemontest.Start(t, `tokens:
  - {name: app, env: TOKEN_append, rights: [append]}
  - {name: reader, env: TOKEN_read, rights: [read]}
  - {name: ops, env: TOKEN_admin, rights: [admin]}
`+more)
}

func dialWith(t *testing.T, d *daemontest.Daemon, token string) *grpc.ClientConn {
	conn := check.Must(rpc.Dial(d.Config.Listen, check.Must(secure.Fixed(nil, token))...))
	t.Cleanup(func() { conn.Close() })
	return conn
}

// call makes any kind of call with an empty request, and returns the code of its first answer.
func call(t *testing.T, conn *grpc.ClientConn, method string) codes.Code {
	stream := check.Must(conn.NewStream(t.Context(), &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, method))
	_ = errors.Join(stream.SendMsg(new(emptypb.Empty)), stream.CloseSend()) // the answer tells
	if err := stream.RecvMsg(new(emptypb.Empty)); !errors.Is(err, io.EOF) {
		return status.Code(err)
	}
	return codes.OK
}

func TestEveryCallNeedsItsRight(t *testing.T) {
	want := map[string]string{
		"Append": "append", "Read": "read", "GetProducer": "read", "FindUndelivered": "append read admin", "Describe": "append read admin", "SetHolds": "read admin",
		"Wait": "append read admin", "Status": "read admin", "Audit": "read admin", "SnapshotTarget": "read", "CompareWithSource": "read",
		"GetLoad": "append read admin", "Drain": "admin", "CutOver": "admin", "PrepareSource": "admin", "CreateTable": "admin", "GetTables": "append read admin", "BindMessage": "append",
		"GetColumns": "read", "DropTable": "admin", "ReadRows": "read",
		"Act": "admin", "Reload": "admin", // BackUpData needs both read and admin
	}
	d := guarded(t, "")
	producer := check.Must(client.New(d.Config.Listen, client.Options{Token: tokenOf("append")}))
	defer producer.Close()
	check.OK(t, appendTimes(t.Context(), producer, 1, span.Put("t", nil, nil))) // for a read to answer with

	got := map[string]string{}
	for _, service := range []grpc.ServiceDesc{pb.Log_ServiceDesc, pb.Rows_ServiceDesc, pb.Admin_ServiceDesc} {
		var names []string
		for _, m := range service.Methods {
			names = append(names, m.MethodName)
		}
		for _, s := range service.Streams {
			names = append(names, s.StreamName)
		}
		for _, name := range names {
			method := "/" + service.ServiceName + "/" + name
			for _, token := range []string{"", tokenOf("nobody")} {
				check.Equal(t, call(t, dialWith(t, d, token), method), codes.Unauthenticated)
			}
			for _, right := range []string{"append", "read", "admin"} {
				if call(t, dialWith(t, d, tokenOf(right)), method) != codes.PermissionDenied {
					got[name] = strings.TrimSpace(got[name] + " " + right)
				}
			}
		}
	}
	check.Equal(t, got, want)
	check.Equal(t, call(t, dialWith(t, d, ""), "/grpc.health.v1.Health/Check"), codes.OK)
	check.Equal(t, call(t, dialWith(t, d, ""), "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"), codes.Unauthenticated)
}

func TestReaderCannotLetGoOfATargetsHold(t *testing.T) {
	d := guarded(t, "targets: [{name: kv, url: bolt://kv}]")
	reader := check.Must(client.New(d.Config.Listen, client.Options{Token: tokenOf("read")}))
	defer reader.Close()
	check.OK(t, reader.Release(t.Context(), "mine"))
	check.Error(t, reader.Release(t.Context(), "kv"), "needs the right admin", `"reader"`)
}

func TestReloadEndsTheStreamsOfATokenThatIsGone(t *testing.T) {
	d := guarded(t, "")
	c := check.Must(client.New(d.Config.Listen, client.Options{Token: tokenOf("append")}))
	defer c.Close()
	p := check.Must(c.Producer(t.Context(), client.ProducerOptions{}))
	admin := pb.NewAdminClient(dialWith(t, d, tokenOf("admin")))

	t.Setenv("TOKEN_read", tokenOf("another"))
	check.Must(admin.Reload(t.Context(), &pb.ReloadRequest{}))
	check.Must(p.Append(t.Context(), span.Put("t", nil, nil)))
	check.Must(p.Flush(t.Context()))

	t.Setenv("TOKEN_append", tokenOf("a-new-app"))
	check.Must(admin.Reload(t.Context(), &pb.ReloadRequest{}))
	_, early := p.Append(t.Context(), span.Put("t", nil, nil)) // it may have failed already
	check.Error(t, errors.Join(early, p.Close(t.Context())), "does not know the token")
	check.Equal(t, check.Must(admin.Status(t.Context(), &pb.StatusRequest{})).GetLog().GetLast(), 1)
}

func TestReloadDoesNotTakeTheLastTokenAway(t *testing.T) {
	d := guarded(t, "")
	d.Config.Tokens = nil
	_, err := pb.NewAdminClient(dialWith(t, d, tokenOf("admin"))).Reload(t.Context(), &pb.ReloadRequest{})
	check.Error(t, err, "every caller every right")
	check.Equal(t, call(t, dialWith(t, d, ""), pb.Admin_Status_FullMethodName), codes.Unauthenticated)
}
