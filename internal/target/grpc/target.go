// Package grpc is the target that reaches a shard: a store in another process, which speaks the protocol of docs/protocol.md.
package grpc

import (
	"context"
	"fmt"
	"log/slog"
	"strings"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/connector/keys"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/net/secure"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// Connector reads grpc://HOST:PORT.
func Connector(url string, folder keys.Folder) (connector.Target, keys.Map, error) {
	t := &target{addr: strings.TrimSuffix(strings.TrimPrefix(url, "grpc://"), "/")}
	return t, keys.Map{"tls": folder.ClientTLS(&t.credentials.TLS), "token": folder.Secret(&t.credentials.Token)}, rpc.CheckAddr(t.addr)
}

type target struct {
	addr        string
	credentials secure.Credentials
}

func (t *target) String() string                            { return "grpc://" + t.addr }
func (t *target) Places() []string                          { return []string{t.String()} }
func (t *target) Credentials() (string, secure.Credentials) { return t.addr, t.credentials }

func (t *target) Open(logger *slog.Logger) (connector.Store, error) {
	options, err := t.credentials.DialOptions(logger)
	return Store(t.addr, options...), err
}

func (t *target) Abilities(ctx context.Context) (span.Abilities, error) {
	store, err := t.Open(exam.Quiet)
	if err != nil {
		return span.Abilities{}, err
	}
	conn, err := store.Connect()
	if err != nil {
		return span.Abilities{}, err
	}
	defer conn.Close()
	_, err = conn.Position(ctx, txlog.DefaultName)
	return connector.AbilitiesOf(conn), err
}

func (t *target) Advise(err error) string {
	if exam.Denied(err) {
		return "Give the target a `token` that its shard takes from a player"
	}
	return fmt.Sprintf("Start or fix the shard at %s. It then catches up by itself", t.addr)
}

func (t *target) Check(ctx context.Context, e *connector.TargetExam) {
	conn := exam.Dial(e.Report, t.addr, t.credentials)
	if conn == nil {
		return
	}
	defer conn.Close()
	shard := pb.NewShardClient(conn)
	pos, err := position(ctx, shard, e.Log)
	if err == nil {
		err = checkMayDeliver(ctx, shard)
	}
	if err != nil {
		exam.Unreachable(e.Report, "shard", t.addr, err)
		return
	}
	e.OK("the shard at %s answers", t.addr)
	e.CheckPosition(pos, func() (span.Position, error) { return position(ctx, shard, e.Log) })
}

func position(ctx context.Context, shard pb.ShardClient, log string) (span.Position, error) {
	ctx, cancel := context.WithTimeout(ctx, exam.Timeout)
	defer cancel()
	response, err := shard.GetPosition(ctx, &pb.GetPositionRequest{LogName: log})
	return rpc.ToPosition(response.GetPosition()), err
}

// checkMayDeliver opens a stream and sends nothing on it, to find a token that may only read.
func checkMayDeliver(ctx context.Context, shard pb.ShardClient) error {
	ctx, cancel := context.WithTimeout(ctx, exam.Timeout)
	defer cancel()
	call, err := shard.Deliver(ctx)
	if err != nil {
		return err
	}
	_ = call.CloseSend() // Recv tells of any failure
	if _, err := call.Recv(); exam.Denied(err) {
		return err
	}
	return nil
}
