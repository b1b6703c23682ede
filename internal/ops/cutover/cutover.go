// Package cutover takes targets from following a source to replacing it.
//
// All that takes time is done while the source is written to. Once the writes have stopped, each target finishes in one
// transaction, which commits only if the source has stayed still until then.
package cutover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/source"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// A Job is one request.
type Job struct {
	*pb.CutOverRequest
	Source  *source.Runner
	Log     string
	Targets []Target
	Daemon  Daemon
	Send    func(*pb.CutOverResponse) error

	database  connector.Predecessor
	pending   []pendingTarget
	obstacles int
}

// A Target is one that can take its source's place.
type Target struct {
	Name string
	connector.Successor
	Selector span.Selector
}

// A Daemon does the parts of a job that concern delivery.
type Daemon interface {
	// AwaitTargets returns once they have all that the log has.
	AwaitTargets(ctx context.Context, names []string) error
	// Trouble returns why a target is not being fed, or nil.
	Trouble(target string) error
	// Differences compares a target with its source, and describes the first few.
	Differences(ctx context.Context, target string) ([]string, error)
	// Retire stops feeding a target.
	Retire(ctx context.Context, target string) error
	// DropSource drops its slot, unless it still feeds some targets, which it then names.
	DropSource(ctx context.Context) (stillFed []string, err error)
}

type pendingTarget struct {
	name string
	connector.Handover
}

func (j *Job) say(format string, args ...any) {
	_ = j.Send(&pb.CutOverResponse{Text: strings.ToValidUTF8(fmt.Sprintf(format, args...), "\uFFFD")}) // the context ends if the caller has gone
}

func (j *Job) block(subject string, obstacles ...error) {
	for _, err := range obstacles {
		j.obstacles++
		_ = j.Send(&pb.CutOverResponse{Text: subject + ": " + words.Error(err), IsObstacle: true}) // as in say
	}
}

func (j *Job) blocked() error {
	if j.obstacles == 0 {
		return nil
	}
	return problem.Errorf("nothing was cut over, because of %s", words.Count(j.obstacles, "obstacle")).Fix("Targets go on following")
}

// Run returns nil once all targets are cut over, or if the request is not confirmed and nothing stands in the way.
func (j *Job) Run(ctx context.Context) error {
	var ok bool
	j.database, ok = j.Source.Source.(connector.Predecessor)
	switch {
	case !ok:
		return fmt.Errorf("no target can take the place of source %s, since its kind has no cutover", j.Source.Name)
	case j.GetUndoReadOnly():
		return j.makeWritable(ctx)
	case len(j.Targets) == 0:
		return fmt.Errorf("source %s feeds no target that could take its place", j.Source.Name)
	}
	defer func() {
		for _, t := range j.pending {
			t.Close()
		}
	}()
	if err := j.open(ctx); err != nil {
		return err
	}
	if !j.GetConfirmed() {
		return j.plan(ctx)
	}
	if j.pending != nil {
		if err := j.build(ctx); err != nil {
			return err
		}
		if err := j.switchOver(ctx); err != nil {
			return err
		}
	}
	return j.retire(ctx)
}

func (j *Job) open(ctx context.Context) error {
	// A table's state is settled only once its copy is through. One that is broken is reported below.
	if state := j.Source.Status().GetState(); j.GetConfirmed() && state != source.Dropped {
		if state == source.Copying {
			j.say("waiting for the copies of source %s", j.Source.Name)
		}
		_ = j.Source.Wait(ctx)
	}
	for _, t := range j.Targets {
		tables := j.Source.TableStates()
		maps.DeleteFunc(tables, func(name string, _ connector.TableState) bool { return !t.Selector.TakesTable(name) })
		handover, err := t.Succeed(ctx, connector.Cutover{
			Source: j.Source.Source, Log: j.Log, Tables: tables, Selector: t.Selector, NoOwner: j.GetNoOwner(),
			Say: func(text string) { j.say("%s: %s", t.Name, text) },
		})
		switch {
		case err != nil:
			j.block(t.Name, err)
		case handover == nil:
			j.say("%s: it has been cut over", t.Name)
		default:
			j.pending = append(j.pending, pendingTarget{t.Name, handover})
			if err := j.Daemon.Trouble(t.Name); err != nil {
				j.block(t.Name, err)
			}
		}
	}
	status := j.Source.Status()
	if status.GetError() != "" && j.pending != nil {
		j.block("source "+j.Source.Name, errors.New(status.GetError()))
	}
	for _, t := range status.GetTables() {
		switch {
		case !source.IsBroken(t) || j.pending == nil:
		case t.GetState() == source.Incomplete: // as when a generated column needs a function that is yet to be made
			j.say("table %s is incomplete, which the schema may mend: %s", t.GetName(), t.GetError())
		default:
			j.block("table "+t.GetName(), fmt.Errorf("it is %s: %s", t.GetState(), t.GetError()))
		}
	}
	if j.GetConfirmed() {
		return cmp.Or(context.Cause(ctx), j.blocked())
	}
	return context.Cause(ctx)
}

func (j *Job) plan(ctx context.Context) error {
	for _, t := range j.pending {
		obstacles, err := t.Plan(ctx)
		if err != nil {
			return fmt.Errorf("target %s: %w", t.name, err)
		}
		j.block(t.name, obstacles...)
	}
	activity, err := j.database.Activity(ctx)
	if err != nil || j.pending == nil {
		return cmp.Or(err, j.blocked())
	}
	for _, open := range activity.Open {
		j.say("source %s: %s, and must end first", j.Source.Name, open)
	}
	stop := "wait for its writes to stop"
	if j.GetReadOnly() {
		stop = "make it read-only and end its sessions"
	}
	j.say("then it would compare all rows with source %s, %s, set the sequences, and stop feeding %s for good", j.Source.Name, stop, words.List(j.names()))
	return j.blocked()
}

func (j *Job) names() (names []string) {
	for _, t := range j.pending {
		names = append(names, t.name)
	}
	return names
}

func (j *Job) build(ctx context.Context) error {
	j.say("waiting for %s to catch up", words.List(j.names()))
	if err := j.Daemon.AwaitTargets(ctx, j.names()); err != nil {
		return err
	}
	if err := j.awaitWriters(ctx); err != nil {
		return err
	}
	for _, t := range j.pending {
		j.say("%s: building its schema", t.name)
		obstacles, err := t.Build(ctx)
		if err != nil {
			return fmt.Errorf("target %s: %w", t.name, err)
		}
		j.block(t.name, obstacles...)
	}
	if err := j.Source.Wait(ctx); err != nil {
		j.block("source "+j.Source.Name, err)
	}
	for i := 0; j.obstacles == 0 && i < len(j.pending); i++ {
		name := j.pending[i].name
		j.say("%s: comparing its rows with the source's", name)
		err := j.Daemon.AwaitTargets(ctx, []string{name})
		var differences []string
		if err == nil {
			differences, err = j.Daemon.Differences(ctx, name)
		}
		if err != nil {
			return fmt.Errorf("target %s: %w", name, err)
		}
		if differences != nil {
			j.block(name, problem.Errorf("it differs from the source: %s", strings.Join(differences, "; ")).Fix("To list all: logplayer verify --target %s", words.Arg(name)))
		}
	}
	return j.blocked()
}

// awaitWriters makes an obstacle of each transaction that has written and stays open, since no snapshot can be had until it ends.
func (j *Job) awaitWriters(ctx context.Context) error {
	activity, err := j.database.Activity(ctx)
	awaited := activity.Writing
	for began := time.Now(); err == nil && len(awaited) > 0 && time.Since(began) < j.patience(); {
		if err = retry.Sleep(ctx, 20*time.Millisecond, nil); err == nil {
			activity, err = j.database.Activity(ctx)
		}
		awaited = slices.DeleteFunc(awaited, func(w string) bool { return !slices.Contains(activity.Writing, w) })
	}
	for _, writer := range awaited {
		j.block("source "+j.Source.Name, problem.Errorf("%s", writer).Fix("Commit it or roll it back"))
	}
	return cmp.Or(err, j.blocked())
}

func (j *Job) patience() time.Duration {
	return time.Duration(j.GetPatienceMillis()) * time.Millisecond
}

func (j *Job) retire(ctx context.Context) error {
	for _, t := range j.Targets {
		if err := j.Daemon.Retire(ctx, t.Name); err != nil {
			return err
		}
	}
	stillFed, err := j.Daemon.DropSource(ctx)
	switch {
	case err != nil:
		return problem.Errorf("the targets are cut over, but %w", err).Fix("Run the cutover again")
	case stillFed != nil:
		j.say("source %s goes on feeding %s. Take what was cut over out of the config", j.Source.Name, words.List(stillFed))
	default:
		j.say("source %s has dropped its slot. Take it and its targets out of the config", j.Source.Name)
	}
	return nil
}
