package daemon

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/logservice"
	"github.com/logplayer/logplayer/internal/player"
	"github.com/logplayer/logplayer/internal/rpc"
	"github.com/logplayer/logplayer/internal/txlog"
	"github.com/logplayer/logplayer/internal/version"
	"github.com/logplayer/logplayer/internal/words"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

const (
	// statusTimeout keeps status quick while a remote log hangs.
	statusTimeout = 2 * time.Second
	// maxListed bounds the producers and holds in a status.
	maxListed = 100
	// lastSecond is as far as Unix nanoseconds reach. A certificate that never ends says the year 9999.
	lastSecond = math.MaxInt64 / int64(time.Second)
)

// describe returns the log's extent if it can be read, and an error unless it can take appends too.
func (d *Daemon) describe(ctx context.Context) (txlog.Description, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	log, err := d.log.Describe(ctx, 0)
	switch {
	case err != nil && d.candidate != nil && d.candidate.trouble() != nil: // which says more
		return log, d.candidate.trouble()
	case err != nil:
		return log, fmt.Errorf("cannot read the log: %w", err)
	case d.embedded != nil:
		return log, d.embedded.Info().Failure
	case d.candidate != nil:
		return log, d.candidate.trouble()
	}
	return log, nil
}

// status is what the command, the page and the metrics all show.
func (d *Daemon) status(ctx context.Context) *pb.StatusResponse {
	now := d.sample(ctx)
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	response := &pb.StatusResponse{Daemon: d.ownStatus(), Undelivered: d.undelivered(), Log: &pb.LogStatus{
		Role: "player", Name: now.log.Name, First: now.log.Base.Index() + 1, Last: now.log.End.Index(),
		Error: words.Error(now.failure), EntriesPerSecond: d.trend.rate(now, endMark),
	}}
	for _, t := range now.targets {
		response.Targets = append(response.Targets, d.targetStatus(ctx, now, t))
	}
	for _, s := range d.setup.Load().sources {
		response.Sources = append(response.Sources, s.Status())
	}
	var producers []logservice.Listed
	if writer := d.writer.Load(); writer != nil {
		producers = writer.Producers()
		response.Log.Role, response.Producers = "writer", latest(writer, producers)
	} else if d.candidate != nil {
		response.Log.Role = "standby"
	}
	if d.embedded != nil {
		response.Log.Storage = d.storage(now)
		response.Log.Storage.Producers = uint64(len(producers))
	}
	return response
}

func (d *Daemon) ownStatus() *pb.DaemonStatus {
	s := &pb.DaemonStatus{
		Version: version.String(), StartedUnixNano: d.started.UnixNano(), DeniedCalls: d.guard.Denied(), Drain: d.drainState(),
		Connections: d.gate.Connections.Usage(), Streams: d.gate.Streams.Usage(), BufferedBytes: d.gate.Bytes.Usage(),
	}
	if refusal := d.refusal.Load(); refusal != nil {
		s.ReloadError = *refusal
	}
	if d.certificates != nil {
		s.CertificateExpiryUnixNano = time.Unix(min(d.certificates.Expiry().Unix(), lastSecond), 0).UnixNano()
	}
	return s
}

func (d *Daemon) targetStatus(ctx context.Context, now sample, t player.Status) *pb.TargetStatus {
	configured := d.setup.Load().named[t.Name]
	s := &pb.TargetStatus{
		Name: t.Name, State: t.State, Error: words.Error(t.Err), Selector: rpc.FromSelector(t.Selector), Url: configured.URL.String(),
		Hold: t.Hold, SentBytes: t.SentBytes, Failures: t.Failures, LastError: words.Error(t.LastErr),
		EntriesPerSecond: d.trend.rate(now, targetMark(t.Name)),
	}
	if t.LastErr != nil {
		s.LastErrorUnixNano = t.LastErrAt.UnixNano()
	}
	index, known := now.marks[holdMark(t.Name)]
	if t.Checked {
		index, known, s.Index = t.Index, true, &t.Index
	}
	if end := now.log.End.Index(); known && now.log.Name != "" {
		s.Pending, s.PendingAgeSeconds = new(end-min(index, end)), new(0.0)
	}
	if s.GetPending() > 0 {
		s.PendingAgeSeconds = d.ages.after(ctx, d.log, index)
		if gain := s.GetEntriesPerSecond() - d.trend.rate(now, endMark); gain > 0 {
			s.SecondsToCatchUp = new(float64(s.GetPending()) / gain)
		}
	}
	if now.log.Name != "" {
		s.Advice = d.advise(s, configured, t.Err)
	}
	if d.kafka != nil && now.log.Name != "" {
		s.Hold = false
		d.watchRetention(ctx, s, d.trend.rate(now, endMark))
	}
	if seeder := d.seeders.get(t.Name); seeder != nil && t.Aside {
		seeder.show(s)
	}
	return s
}

// behindFor is the age from which a target that is not gaining is worth a word.
const behindFor = 10 * time.Second

func (d *Daemon) advise(s *pb.TargetStatus, configured config.Target, err error) string {
	resume := "logplayer target resume " + words.Arg(s.GetName())
	losing := s.SecondsToCatchUp == nil && s.GetPendingAgeSeconds() > behindFor.Seconds()
	switch {
	case s.GetState() == player.Paused:
		return "An operator paused it. To see who and why: logplayer target audit " + words.Arg(s.GetName()) + ". To go on: " + resume
	case status.Code(err) == codes.Unauthenticated || status.Code(err) == codes.PermissionDenied:
		return "Give the target a `token` that its shard takes from a player"
	case s.GetState() == player.Suspended && configured.URL.Addr() != "":
		return fmt.Sprintf("Start or fix the shard at %s. It then catches up by itself", configured.URL.Addr())
	case s.GetState() == player.Suspended:
		return "Fix its store. It then catches up by itself"
	case configured.Hold && !s.GetHold():
		return "An operator let go of its hold, so the log may be trimmed past it. To give it one again: " + resume
	case s.GetState() == player.Halted || !losing:
		return ""
	case d.setup.Load().Limits.RecoveryRate > 0:
		return "It is not gaining on the log. Speed up its store, or raise limits.recovery_bytes_per_second and run: logplayer reload"
	}
	return "It is not gaining on the log. Speed up its store, or split it into more shards"
}

func latest(writer *logservice.Writer, producers []logservice.Listed) (listed []*pb.ProducerStatus) {
	slices.SortFunc(producers, func(a, b logservice.Listed) int { return b.Used.Compare(a.Used) })
	for _, p := range producers[:min(len(producers), maxListed)] {
		progress, _ := writer.Producer(p.Name) // opening the log has checked the records
		listed = append(listed, &pb.ProducerStatus{
			Name: p.Name, Number: progress.Number, Index: progress.Index, Connected: p.Connected, UsedUnixNano: p.Used.UnixNano(),
		})
	}
	return listed
}
