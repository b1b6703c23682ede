package main

import (
	"cmp"
	"context"
	"fmt"

	"google.golang.org/grpc"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/net/rpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// compareWithSource asks the daemon to compare a target with its source, and prints each difference.
func (v verifier) compareWithSource(ctx context.Context, conn *grpc.ClientConn, t *pb.TargetStatus) (outcome, error) {
	name := printable(t.GetName())
	bar := newProgress("verifying " + name)
	var last *pb.CompareWithSourceResponse
	call, err := pb.NewAdminClient(conn).CompareWithSource(ctx, &pb.CompareWithSourceRequest{Target: t.GetName()})
	if err == nil {
		err = rpc.Each(call, func(r *pb.CompareWithSourceResponse) error {
			last = r
			if r.GetDifference() == nil {
				bar.set(r.GetRead(), 0)
				return nil
			}
			bar.clear()
			_, err := fmt.Printf("%s: %s\n", name, printable(words.Difference(r.GetDifference())))
			return err
		})
	}
	bar.clear()
	if err != nil {
		return outcome{}, err
	}
	v.say(t, fmt.Sprintf("at index %d, %s equal to %s, %d different",
		last.GetIndex(), words.Count(last.GetEqual(), "row"), cmp.Or(last.GetComparedWith(), "the source"), last.GetDifferent()))
	return outcome{last.GetDifferent(), last.GetUnchecked()}, nil
}
