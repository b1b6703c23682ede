package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/source"
	"github.com/logplayer/logplayer/span"
)

// maxConcurrentChecks bounds the number of connections that are open at once.
const maxConcurrentChecks = 256

func (e *checker) checkTargets(ctx context.Context, log *logInfo) []exam.Finding {
	found := make([][]exam.Finding, len(e.Targets))
	var group errgroup.Group
	group.SetLimit(maxConcurrentChecks)
	for i, t := range e.Targets {
		s := exam.Report{Subject: "target " + t.Name, Found: &found[i]}
		if client, ok := t.Target.(connector.Client); ok {
			addr, credentials := client.Credentials()
			e.checkCredentials(s, addr, credentials)
		}
		group.Go(func() error { e.checkTarget(ctx, s, t, log); return nil })
	}
	_ = group.Wait() // what fails is a finding
	return slices.Concat(found...)
}

func (e *checker) checkTarget(ctx context.Context, s exam.Report, t config.Target, log *logInfo) {
	var copied []string
	for _, src := range e.Sources {
		taken := slices.DeleteFunc(slices.Clone(e.sourceTables[src.Name]), func(name string) bool { return !t.Selector.TakesTable(name) })
		if store := e.stores[src.Name]; len(taken) > 0 && store != "" && store == identify(ctx, t.Target) {
			s.Fault(fmt.Sprintf("%v is the database of source %s, so it would write to the tables that it is fed from", t.Target, src.Name),
				"Point its `url` at another database")
			return
		}
		copied = append(copied, taken...)
	}
	t.Check(ctx, &connector.TargetExam{
		Report: s, Name: t.Name, Log: log.name, DaemonRuns: e.portOwner.isDaemon || log.locked, CopiedTables: copied,
		CheckPosition: func(pos span.Position, readAgain func() (span.Position, error)) {
			e.checkPosition(ctx, s, t, pos, readAgain, log)
		},
	})
	if pos, isKept := log.positions[t.Name]; isKept {
		e.reportPosition(s, t, pos, log.check(ctx, t, pos), log)
	}
}

func (e *checker) checkPosition(
	ctx context.Context, s exam.Report, t config.Target, pos span.Position, readAgain func() (span.Position, error), log *logInfo,
) {
	mismatch := log.check(ctx, t, pos)
	if errors.Is(mismatch, txlog.ErrTrimmed) {
		// A running daemon may have fed it, and trimmed the log, between the two looks.
		if now, err := readAgain(); err == nil && now != pos {
			pos, mismatch = now, log.check(ctx, t, now)
		}
	}
	e.reportPosition(s, t, pos, mismatch, log)
}

var errUnchecked = errors.New("the log cannot be read")

// check returns the reason why a target would halt at a position, or errUnchecked if the log cannot be read.
func (l *logInfo) check(ctx context.Context, t config.Target, pos span.Position) error {
	switch {
	case l.absent && pos.IsEmpty():
		return nil
	case l.absent:
		return problem.Errorf("it is at index %d of a log named %q, but the daemon would make a new one", pos.Index(), l.name).
			Fix("Set `data` to where that log is, or restore it. If a new log is meant, give it another `log.name`")
	case l.Log != nil:
		ctx, cancel := context.WithTimeout(ctx, exam.Timeout)
		defer cancel()
		if d, err := l.Describe(ctx, pos.Index()); err == nil {
			return d.Check(pos, t.Selector.Fingerprint())
		}
	}
	// Without the log, only the selector can be checked. A made-up log that ends at the position does just that.
	if err := (txlog.Description{End: pos, At: pos}).Check(pos, t.Selector.Fingerprint()); err != nil {
		return err
	}
	return errUnchecked
}

func (e *checker) reportPosition(s exam.Report, t config.Target, pos span.Position, mismatch error, log *logInfo) {
	name := words.Arg(t.Name)
	switch {
	case mismatch == nil && pos.IsEmpty():
		s.OK("it has nothing of log %q yet, and will get all of it", log.name)
	case mismatch == nil:
		s.OK("it is at index %d, which is on the log", pos.Index())
	case errors.Is(mismatch, errUnchecked):
		s.Warn(fmt.Sprintf("it is at index %d of log %q, which was not compared with the log", pos.Index(), log.name),
			"Fix the fault that keeps the log from being read")
	case pos.LogID() == connector.SeedingID && !log.absent:
		s.Warn("a reseed from its source is under way, or was given up",
			"The daemon goes on with it. If `logplayer status` shows none: logplayer target reseed "+name)
	case errors.Is(mismatch, txlog.ErrTrimmed) && slices.ContainsFunc(e.Sources, func(c source.Config) bool { return c.Feeds(t.Selector) }):
		s.Fault("it would halt: "+mismatch.Error(), "Once the daemon runs, rebuild it from its source: logplayer target reseed "+name)
	case errors.Is(mismatch, txlog.ErrTrimmed):
		s.Fault("it would halt: "+mismatch.Error(),
			"Restore its store from a later backup, or go on without what it missed: logplayer target seek "+name+" latest")
	default:
		s.Failed(problem.Errorf("it would halt: %w", mismatch).
			Fix("Otherwise, once the daemon runs, rebuild it: logplayer target reseed %s", name), "")
	}
}
