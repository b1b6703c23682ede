package cutover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
)

// stillFor is how long a source must have had no writes. That holds for a read-only one too, since a session can override that.
const stillFor = time.Second

// A moment is all that changes with a write to the source.
type moment struct {
	changes  uint64
	counters string
}

// A busy is why the source does not count as still.
type busy string

func (b busy) Error() string { return string(b) }

var errWritten = busy(connector.ErrWritten.Error())

// observe returns the present moment, once the log has all before it. It fails with a busy if a transaction is open.
func (j *Job) observe(ctx context.Context) (moment, error) {
	// One that ends between the two is in the log.
	activity, err := j.database.Activity(ctx)
	if err == nil {
		err = j.Source.Wait(ctx)
	}
	if err == nil && len(activity.Open) > 0 {
		err = busy(activity.Open[0])
	}
	return moment{j.Source.Changes(), activity.Counters}, err
}

// switchOver waits for the writes to stop, and finishes every target.
func (j *Job) switchOver(ctx context.Context) (err error) {
	began, finished := time.Now(), 0
	if j.GetReadOnly() {
		before, err := j.database.Activity(ctx)
		if err != nil {
			return err
		}
		defer func() {
			if finished == 0 && !before.IsReadOnly {
				j.undoReadOnly()
			}
		}()
		j.say("making source %s read-only", j.Source.Name)
		if err := j.database.SetReadOnly(ctx, true); err != nil {
			return err
		}
	} else {
		j.say("all is ready. Stop the writes to source %s now", j.Source.Name)
	}
	for {
		err = j.tryFinish(ctx, &finished)
		why, isBusy := errors.AsType[busy](err)
		if !isBusy {
			break
		}
		if time.Since(began) > j.patience() {
			remedy := "Targets that are not cut over go on following. Stop the application and run the cutover again"
			if !j.GetReadOnly() {
				remedy += ", or add --read-only"
			}
			return problem.Errorf("source %s is not still: %s", j.Source.Name, why).Fix("%s", remedy)
		}
		if err := retry.Sleep(ctx, 20*time.Millisecond, nil); err != nil {
			return err
		}
	}
	if err == nil && j.GetReadOnly() {
		j.say("writes have paused for %v so far. The source stays read-only; to undo that: logplayer cutover %s --undo-read-only",
			time.Since(began).Round(time.Millisecond), words.Arg(j.Source.Name))
	} else if err == nil {
		j.say("what is written to source %s from now on does not reach %s", j.Source.Name, words.List(j.names()))
	}
	return err
}

// tryFinish counts the targets that have committed. Each one's check finishes the next, so none commits until all are ready to.
func (j *Job) tryFinish(ctx context.Context, finished *int) error {
	first, err := j.observe(ctx)
	if err != nil {
		return err
	}
	checkStill := func() error {
		now, err := j.observe(ctx)
		if err == nil && now != first {
			return errWritten
		}
		return err
	}
	if err := cmp.Or(retry.Sleep(ctx, stillFor, nil), checkStill()); err != nil {
		return err
	}
	limited, cancel := context.WithTimeoutCause(ctx, j.patience(), busy("its targets lack its last changes"))
	defer cancel()
	if err := j.Daemon.AwaitTargets(limited, j.names()); err != nil {
		return cmp.Or(context.Cause(limited), err)
	}
	finish := checkStill
	for _, t := range j.pending {
		next := finish
		finish = func() error {
			var isReady bool
			err := t.Finish(ctx, func() error { isReady = true; return next() })
			switch {
			case err == nil:
				*finished++
				j.say("%s: cut over. Point your application at it", t.name)
			case errors.Is(err, connector.ErrWritten):
				err = errWritten
			case !isReady:
				err = fmt.Errorf("target %s: %w", t.name, err)
			}
			return err
		}
	}
	return finish()
}

// undoReadOnly is for a cutover that has failed, perhaps because its caller has gone.
func (j *Job) undoReadOnly() {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	if err := j.makeWritable(ctx); err != nil {
		j.say("source %s may still be read-only (%v). To undo that: logplayer cutover %s --undo-read-only", j.Source.Name, err, words.Arg(j.Source.Name))
	}
}

func (j *Job) makeWritable(ctx context.Context) error {
	err := j.database.SetReadOnly(ctx, false)
	if err == nil {
		j.say("source %s takes writes again", j.Source.Name)
	}
	return err
}
