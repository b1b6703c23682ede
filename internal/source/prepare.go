package source

import (
	"cmp"
	"context"
	"strings"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// Prepare tells what a source's database needs, and if the request is confirmed, runs those statements. The tables may be nil.
func (c Config) Prepare(ctx context.Context, request *pb.PrepareSourceRequest, tables map[string]connector.TableState, targets Targets) (*pb.PrepareSourceResponse, error) {
	response := new(pb.PrepareSourceResponse)
	preparer, ok := c.Source.(connector.Preparer)
	if !ok {
		return response, nil
	}
	needsWholeRows := func(table string, p connector.Placement) string { return NeedsWholeRows(targets.Takers(ctx, table), p) }
	tried := map[string]*pb.SourceNeed{} // by their statements
	for {
		needs, advice, err := preparer.Needs(ctx, tables, needsWholeRows, request.GetFull())
		if err != nil {
			return nil, err
		}
		var left []*pb.SourceNeed
		hasRun := false
		for _, need := range needs {
			shown, key := &pb.SourceNeed{Cause: need.Cause, Statements: need.Statements}, strings.Join(need.Statements, ";")
			if earlier := tried[key]; earlier != nil {
				shown.Error = cmp.Or(earlier.GetError(), "it has been run, and has yet to take effect")
			} else if request.GetConfirmed() && key != "" {
				shown.Error = words.Error(preparer.Meet(ctx, need))
				shown.Done, tried[key] = shown.GetError() == "", shown
			}
			if shown.GetDone() {
				response.Needs, hasRun = append(response.Needs, shown), true
			} else {
				left = append(left, shown)
			}
		}
		if !hasRun {
			response.Needs, response.Advice = append(response.Needs, left...), advice
			return response, nil
		}
	}
}

// TableStates returns those of the tables that the source follows.
func (r *Runner) TableStates() map[string]connector.TableState { return r.store.sourceView() }

// Changes rises with each transaction of the database that makes an entry.
func (r *Runner) Changes() uint64 { return r.changes.Load() }
