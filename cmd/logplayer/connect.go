package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/net/rpc"
	grpctarget "github.com/logplayer/logplayer/internal/target/grpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// An address is the value of --addr or --shard.
type address struct {
	hostPort string
	cmd      *cobra.Command // whose flags hold the credentials for it
	pooled   bool           // it may stand for several daemons
}

func (a *address) String() string { return a.hostPort }
func (a *address) Type() string   { return "ADDR" }

// Set accepts HOST:PORT, and also the grpc:// URL that a config file has for the same server.
func (a *address) Set(text string) error {
	a.hostPort = strings.TrimPrefix(text, "grpc://")
	if a.pooled {
		_, _, err := rpc.SplitPool(a.hostPort)
		return err
	}
	return rpc.CheckAddr(a.hostPort)
}

// anyNode returns the first of the daemons that the address stands for. Those of a pool have the same targets.
func (a *address) anyNode() *address {
	if nodes, _, err := rpc.SplitPool(a.hostPort); err == nil {
		return &address{hostPort: nodes[0], cmd: a.cmd}
	}
	return a
}

// connectionFlags returns the flags with which another command would reach the same daemon as this one.
func connectionFlags(cmd *cobra.Command) string {
	f := cmd.Flags().Lookup("addr")
	if f == nil || rpc.CheckAddr(f.Value.String()) != nil { // the command calls no daemon, or a pool of them
		return ""
	}
	flags := []string{config.AddrFlag(f.Value.String())}
	if f.Changed && flags[0] == "" && os.Getenv("LOGPLAYER_ADDR") != "" {
		flags[0] = "--addr " + config.DefaultListen
	}
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if strings.HasPrefix(f.Name, "tls") || f.Name == "token-file" {
			flags = append(flags, "--"+f.Name+"="+words.Arg(f.Value.String()))
		}
	})
	return strings.TrimSpace(strings.Join(flags, " "))
}

func daemonFlag(cmd *cobra.Command) *address {
	a := &address{cmd: cmd}
	credentialFlags(cmd)
	_ = a.Set(cmp.Or(os.Getenv("LOGPLAYER_ADDR"), config.DefaultListen)) // dialling checks it again, if no flag replaces it
	cmd.Flags().Var(a, "addr", "the daemon's address; also taken from LOGPLAYER_ADDR")
	return a
}

func shardFlag(cmd *cobra.Command) *address {
	a := &address{cmd: cmd}
	credentialFlags(cmd)
	cmd.Flags().Var(a, "shard", "the shard's address")
	return a
}

func required(cmd *cobra.Command, flags ...string) {
	for _, flag := range flags {
		cobra.CheckErr(cmd.MarkFlagRequired(flag))
	}
}

func (a *address) withConn(f func(*grpc.ClientConn) error) error {
	options, err := a.dialOptions()
	if err != nil {
		return err
	}
	conn, err := rpc.Dial(a.hostPort, options...)
	if err != nil {
		return err
	}
	defer conn.Close()
	return f(conn)
}

func (a *address) withShard(use func(connector.Conn) error) error {
	options, err := a.dialOptions()
	if err != nil {
		return err
	}
	conn, err := grpctarget.Store(a.hostPort, options...).Connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	return rpc.Unreachable("shard", a.hostPort, use(conn))
}

func (a *address) withClient(f func(*client.Client) error) error {
	opts, err := a.clientOptions()
	if err != nil {
		return err
	}
	c, err := client.New(a.hostPort, opts)
	if err != nil {
		return err
	}
	defer c.Close()
	return f(c)
}

func getStatus(ctx context.Context, conn *grpc.ClientConn, daemon *address) (*pb.StatusResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	response, err := pb.NewAdminClient(conn).Status(ctx, &pb.StatusRequest{})
	if status.Code(err) == codes.DeadlineExceeded {
		return nil, fmt.Errorf("the daemon at %v does not answer: %w", daemon, context.DeadlineExceeded)
	}
	return response, rpc.Unreachable("daemon", daemon.hostPort, err)
}

// snapshotTarget streams the snapshot of a target through its daemon.
func snapshotTarget(ctx context.Context, conn *grpc.ClientConn, name string, take func(*pb.SnapshotTargetResponse) error) error {
	call, err := pb.NewAdminClient(conn).SnapshotTarget(ctx, &pb.SnapshotTargetRequest{Target: name})
	if err != nil {
		return err
	}
	return rpc.Each(call, take)
}
