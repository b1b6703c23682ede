// Package status works out how a daemon is doing: how far each target is, at what rate, and what to do about it.
// Package report turns the result into problems for people.
package status

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/player"
	"github.com/logplayer/logplayer/internal/log/backend"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/ops/control"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

const (
	// statusTimeout keeps status quick while a remote log hangs.
	statusTimeout = 2 * time.Second
	// maxListed bounds the producers and holds in a status.
	maxListed = 100
)

// A Monitor watches one daemon's log, targets and sources.
type Monitor struct {
	log          backend.Backend
	keeper       backend.Keeper // nil unless the log is on this daemon's disk
	control      *control.Controller
	daemonStatus func() *pb.DaemonStatus
	trend        trend
	ages         ageCache
}

// New returns a monitor. daemonStatus returns the status of the daemon's servers.
func New(log backend.Backend, ctl *control.Controller, daemonStatus func() *pb.DaemonStatus) *Monitor {
	keeper, _ := log.(backend.Keeper)
	return &Monitor{log: log, keeper: keeper, control: ctl, daemonStatus: daemonStatus}
}

// describe returns the log's extent if the log can be read. It also returns an error if the log cannot be read or
// cannot take appends.
func (m *Monitor) describe(ctx context.Context) (txlog.Description, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	log, err := m.log.Describe(ctx, 0)
	if err != nil {
		err = fmt.Errorf("cannot read the log: %w", err)
	}
	return log, cmp.Or(m.log.Failure(), err) // the log's own failure is more specific
}

// Readiness returns the reason why appends would fail, or nil. A log that another daemon's hold has filled counts as
// ready, since that daemon must still be able to reach it.
func (m *Monitor) Readiness(ctx context.Context) error {
	if _, err := m.describe(ctx); err != nil || m.keeper == nil || !m.keeper.Full() {
		return err
	}
	now := m.sample(ctx)
	holds := m.storage(now).GetHolds()
	for _, t := range now.targets {
		stopped := t.State != player.Live && t.State != player.Recovering
		if stopped && len(holds) > 0 && holds[0].GetName() == t.Name {
			return fmt.Errorf("the log is full, and target %s, which holds it, is %s", t.Name, t.State)
		}
	}
	return nil
}

// Status returns the status that the command, the page and the metrics all show.
func (m *Monitor) Status(ctx context.Context) *pb.StatusResponse {
	now := m.sample(ctx)
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	response := &pb.StatusResponse{Daemon: m.daemonStatus(), Undelivered: m.control.Coverage().Undelivered(), Log: &pb.LogStatus{
		Role: m.log.Role(), Name: now.log.Name, First: now.log.Base.Index() + 1, Last: now.log.End.Index(),
		Error: words.Error(now.failure), EntriesPerSecond: m.trend.rate(now, endCounter),
	}}
	for _, t := range now.targets {
		response.Targets = append(response.Targets, m.targetStatus(ctx, now, t))
	}
	for _, s := range m.control.Setup().Runners {
		response.Sources = append(response.Sources, s.Status())
	}
	var producers []writer.ProducerInfo
	if w := m.log.CurrentWriter(); w != nil {
		response.Tables = w.TableCounts()
		producers = w.Producers()
		response.Producers = recentProducers(w, producers)
	}
	if m.keeper != nil {
		response.Log.Storage = m.storage(now)
		response.Log.Storage.Producers = uint64(len(producers))
	}
	return response
}

func (m *Monitor) targetStatus(ctx context.Context, now sample, t player.Status) *pb.TargetStatus {
	configured, isConfigured := m.control.Setup().Target(t.Name)
	s := &pb.TargetStatus{
		Name: t.Name, State: t.State, Error: words.Error(t.Err), Selector: rpc.FromSelector(t.Selector), Remedy: problem.Remedy(t.Err),
		Hold: t.Hold, SentBytes: t.SentBytes, Failures: t.Failures,
		EntriesPerSecond: m.trend.rate(now, targetCounter(t.Name)),
	}
	if isConfigured { // during a reload, the player has a new target before the setup does
		s.Url, s.AtLeastOnce = configured.String(), connector.IsAtLeastOnce(configured.Target)
		_, isViewer := configured.Target.(connector.Viewer)
		_, readsRows := configured.Target.(connector.RowsTarget)
		s.ComparedWithSource = isViewer || readsRows
	}
	if t.LastErr != nil {
		s.LastError, _ = problem.Split(t.LastErr) // its remedy is out of date
		s.LastErrorUnixNano = t.LastErrAt.UnixNano()
	}
	index, known := now.counters[holdCounter(t.Name)]
	if t.Checked {
		index, known, s.Index = t.Index, true, &t.Index
	}
	if end := now.log.End.Index(); known && now.log.Name != "" {
		s.Pending, s.PendingAgeSeconds = new(end-min(index, end)), new(0.0)
	}
	if s.GetPending() > 0 {
		s.PendingAgeSeconds = m.ages.after(ctx, m.log, index)
		if gain := s.GetEntriesPerSecond() - m.trend.rate(now, endCounter); gain > 0 {
			s.SecondsToCatchUp = new(float64(s.GetPending()) / gain)
		}
	}
	if now.log.Name != "" {
		s.Advice = m.advise(s, configured, t.Err)
	}
	if expirer, ok := m.log.(backend.Expirer); ok && now.log.Name != "" {
		s.Hold = false
		if t.State != player.Standby {
			expirer.AdviseOnRetention(ctx, s, m.trend.rate(now, endCounter))
		}
	}
	if t.Reseeding {
		m.control.AddReseedStatus(s)
	}
	return s
}

// adviseAfterLag is how far behind a target must be before status advises on its not catching up.
const adviseAfterLag = 10 * time.Second

func (m *Monitor) advise(s *pb.TargetStatus, configured config.Target, err error) string {
	resume := "logplayer target resume " + words.Arg(s.GetName())
	adviser, isAdviser := configured.Target.(connector.Adviser)
	notGaining := s.SecondsToCatchUp == nil && s.GetPendingAgeSeconds() > adviseAfterLag.Seconds()
	switch {
	case m.control.IsCutOver(s.GetName()):
		return "It has been cut over, and takes nothing more. Take it out of the config"
	case s.GetState() == player.Paused:
		return "An operator paused it. To see who and why: logplayer target audit " + words.Arg(s.GetName()) + ". To go on: " + resume
	case s.GetState() == player.Suspended && isAdviser:
		return adviser.Advise(err)
	case s.GetState() == player.Suspended:
		return "Fix its store. It then catches up by itself"
	case configured.Hold && !s.GetHold():
		return "An operator let go of its hold, so the log may be trimmed past it. To give it one again: " + resume
	case s.GetState() == player.Halted || !notGaining:
		return ""
	case m.control.Setup().Limits.RecoveryRate > 0:
		return "It is not gaining on the log. Speed up its store, or raise limits.recovery_bytes_per_second and run: logplayer reload"
	}
	return "It is not gaining on the log. Speed up its store, or split it into more shards"
}

func recentProducers(w *writer.Writer, producers []writer.ProducerInfo) (listed []*pb.ProducerStatus) {
	slices.SortFunc(producers, func(a, b writer.ProducerInfo) int { return b.Used.Compare(a.Used) })
	for _, p := range producers[:min(len(producers), maxListed)] {
		progress, _ := w.Producer(p.Name) // opening the log has checked the records
		listed = append(listed, &pb.ProducerStatus{
			Name: p.Name, Number: progress.Number, Index: progress.Index, Connected: p.Connected, UsedUnixNano: p.Used.UnixNano(),
		})
	}
	return listed
}
