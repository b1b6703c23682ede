package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/row/jsonl"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

func auditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit [NAME]",
		Short: "Print what operators have done, as JSON Lines",
		Long:  "Print what operators have done through this daemon, oldest first, as JSON Lines. A skipped entry is shown as `read` prints it.",
		Args:  cobra.MaximumNArgs(1),
	}
	daemon := daemonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var request pb.AuditRequest
		if len(args) > 0 {
			request.Name = args[0]
		}
		return daemon.withConn(func(conn *grpc.ClientConn) error {
			found := false
			err := eachRecord(cmd.Context(), conn, &request, func(r *pb.AuditRecord) error {
				found = true
				return printRecord(r)
			})
			if err == nil && !found {
				fmt.Fprintln(os.Stderr, "there are no such audit records")
			}
			return rpc.Unreachable("daemon", daemon.hostPort, err)
		})
	}
	return cmd
}

func eachRecord(ctx context.Context, conn *grpc.ClientConn, request *pb.AuditRequest, f func(*pb.AuditRecord) error) error {
	call, err := pb.NewAdminClient(conn).Audit(ctx, request)
	if err != nil {
		return err
	}
	return rpc.Each(call, func(r *pb.AuditResponse) error { return f(r.GetRecord()) })
}

type auditLine struct {
	Number    uint64    `json:"number"`
	Time      time.Time `json:"time"`
	Action    string    `json:"action"`
	Name      string    `json:"name"`
	Caller    string    `json:"caller"`
	Reason    string    `json:"reason"`
	Outcome   string    `json:"outcome"`
	From      *uint64   `json:"from,omitempty"`
	To        *uint64   `json:"to,omitempty"`
	Rejection string    `json:"rejection,omitempty"`
	Tables    []string  `json:"tables,omitempty"`
}

func printRecord(r *pb.AuditRecord) error {
	line := auditLine{
		Number: r.GetNumber(), Time: time.Unix(0, r.GetTimeUnixNano()).UTC(), Action: words.Action(r.GetAction()), Name: r.GetName(),
		Caller: r.GetCaller(), Reason: r.GetReason(), Outcome: words.Outcome(r.GetOutcome()), Rejection: r.GetRejection(), Tables: r.GetTables(),
	}
	if r.GetTo() != nil {
		line.From, line.To = new(r.GetFrom().GetIndex()), new(r.GetTo().GetIndex())
	}
	b, err := json.Marshal(line)
	if err != nil {
		return err
	}
	entries, err := proto.Marshal(&pb.Span{Entries: r.GetSkipped().GetEntries()})
	if err != nil {
		return err
	}
	skipped, err := span.Decode(span.Position{}, rpc.ToPosition(r.GetTo()), entries)
	if err != nil {
		return err
	}
	// The entry is spliced in as text, since a JSON encoder would reformat its values.
	for e := range skipped.Entries() {
		b = jsonl.AppendExtendedEntry(append(b[:len(b)-1], `,"skipped":`...), e)
		b[len(b)-1] = '}'
	}
	_, err = os.Stdout.Write(append(b, '\n'))
	return err
}
