package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/opstate"
	"github.com/logplayer/logplayer/internal/net/secure"
	"github.com/logplayer/logplayer/internal/ops/cutover"
	"github.com/logplayer/logplayer/internal/source"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// PrepareSource implements the call.
func (a *Admin) PrepareSource(ctx context.Context, request *pb.PrepareSourceRequest) (*pb.PrepareSourceResponse, error) {
	s, err := a.Setup().source(request.GetSource())
	if err != nil {
		return nil, Refused(a.redirectToWriter(ctx, err))
	}
	response, err := s.Prepare(ctx, request, s.TableStates(), sourceTargets{a.Controller})
	if request.GetConfirmed() {
		a.logger.Info("a source is prepared", "source", s.Name, "caller", secure.CallerOf(ctx).Name)
	}
	return response, Refused(err)
}

// CutOver implements the call.
func (a *Admin) CutOver(request *pb.CutOverRequest, call pb.Admin_CutOverServer) error {
	ctx := call.Context()
	if !a.cutoverMu.TryLock() {
		return Refused(errors.New("another cutover is under way"))
	}
	defer a.cutoverMu.Unlock()
	setup := a.Setup()
	s, err := setup.source(request.GetSource())
	if err != nil {
		return Refused(a.redirectToWriter(ctx, err))
	}
	targets, err := setup.successors(s, request.GetTargets())
	if err := cmp.Or(err, a.checkAllShards(s, targets)); err != nil {
		return Refused(err)
	}
	log, err := a.log.Describe(ctx, 0)
	if err != nil {
		return err
	}
	job := cutover.Job{CutOverRequest: request, Source: s, Log: log.Name, Targets: targets, Daemon: cutoverHost{a.Controller, s}, Send: call.Send}
	return Refused(job.Run(ctx))
}

// successors returns the named targets, or with no names all that can take a source's place.
func (s *Setup) successors(r *source.Runner, names []string) (targets []cutover.Target, err error) {
	for _, t := range s.Targets {
		successor, ok := t.Target.(connector.Successor)
		if !ok || !r.Feeds(t.Selector) || names != nil && !slices.Contains(names, t.Name) {
			continue
		}
		if feeding, _ := s.sourcesOf(t.Selector); len(feeding) > 1 {
			return nil, fmt.Errorf("target %s cannot take the place of one source, since several feed it", t.Name)
		}
		targets = append(targets, cutover.Target{Name: t.Name, Successor: successor, Selector: t.Selector})
	}
	for _, name := range names {
		if !slices.ContainsFunc(targets, func(t cutover.Target) bool { return t.Name == name }) {
			return nil, problem.Errorf("source %s feeds no target named %q that could take its place", r.Name, name).Fix("To list the targets: logplayer status")
		}
	}
	return targets, nil
}

// checkAllShards refuses to cut over only some shards, since the source would go on to use their sequences' values.
func (ctl *Controller) checkAllShards(r *source.Runner, chosen []cutover.Target) error {
	type shard struct{ number, of uint32 }
	taken, layouts := map[shard]bool{}, map[uint32]bool{}
	for _, t := range chosen {
		number, of := t.Selector.Partition()
		taken[shard{number, of}], layouts[of] = true, of > 1
	}
	for _, t := range ctl.Setup().Targets {
		number, of := t.Selector.Partition()
		if _, ok := t.Target.(connector.Successor); ok && r.Feeds(t.Selector) && layouts[of] && !taken[shard{number, of}] && !ctl.IsCutOver(t.Name) {
			return problem.Errorf("shards are cut over together").Fix("Add --target %s", words.Arg(t.Name))
		}
	}
	return nil
}

// fedTargets returns the names of all but those that are cut over, or nil if none is.
func (ctl *Controller) fedTargets() (names []string) {
	all := ctl.Setup().Targets
	names = []string{}
	for _, t := range all {
		if !ctl.IsCutOver(t.Name) {
			names = append(names, t.Name)
		}
	}
	if len(names) == len(all) {
		return nil
	}
	return names
}

// IsCutOver reports whether a target has taken its source's place.
func (ctl *Controller) IsCutOver(target string) bool {
	return ctl.operator.Flags(target)&opstate.CutOver != 0
}

// cutoverHost is the cutover.Daemon for one source.
type cutoverHost struct {
	*Controller
	source *source.Runner
}

func (h cutoverHost) Trouble(name string) error {
	statuses, err := h.player.Status()
	for _, t := range statuses {
		if t.Name == name && t.Paused {
			return problem.Errorf("it is paused").Fix("To go on: logplayer target resume %s", words.Arg(name))
		} else if t.Name == name {
			return t.Err
		}
	}
	return err
}

func (h cutoverHost) AwaitTargets(ctx context.Context, names []string) error {
	log, err := h.log.Describe(ctx, 0)
	if err != nil {
		return err
	}
	return h.player.Wait(ctx, log.End.Index(), names)
}

func (h cutoverHost) Differences(ctx context.Context, target string) (first []string, err error) {
	const shown = 3
	err = h.compare(ctx, target, func(r *pb.CompareWithSourceResponse) error {
		if d := r.GetDifference(); d != nil && len(first) < shown {
			first = append(first, words.Difference(d))
		}
		return nil
	})
	return first, err
}

// retired are the flags of a target that has been cut over. Its store is what keeps that for good.
const retired = opstate.Paused | opstate.Forgotten

func (h cutoverHost) action(ctx context.Context, kind pb.Action, name string) action {
	return action{h.Controller, &pb.ActRequest{Action: kind, Name: name}, secure.CallerOf(ctx).Name}
}

func (h cutoverHost) Retire(ctx context.Context, target string) error {
	h.actionMu.Lock()
	defer h.actionMu.Unlock()
	return h.action(ctx, pb.Action_ACTION_CUT_OVER, target).changeFlags(ctx, retired|opstate.CutOver, 0)
}

func (h cutoverHost) DropSource(ctx context.Context) (stillFed []string, err error) {
	h.actionMu.Lock()
	defer h.actionMu.Unlock()
	for _, t := range h.Setup().Targets {
		if h.source.Feeds(t.Selector) && !h.IsCutOver(t.Name) {
			stillFed = append(stillFed, t.Name)
		}
	}
	s, err := h.Setup().source(h.source.Name) // which a reload may have replaced
	if stillFed != nil || err != nil {
		return stillFed, err
	}
	return nil, h.action(ctx, pb.Action_ACTION_DROP_SOURCE, s.Name).audited(0, func() error { return s.Drop(ctx) })
}
