package delta

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/connector/keys"
	"github.com/logplayer/logplayer/internal/deliver/local"
	"github.com/logplayer/logplayer/internal/driver/bucket"
	"github.com/logplayer/logplayer/span"
)

const (
	defaultInterval = 400 * time.Millisecond
	// maxInterval is well below the time that the player waits for a store to answer.
	maxInterval = 20 * time.Second
)

// Connector reads delta://DIR.
func Connector(url string, folder keys.Folder) (connector.Target, keys.Map, error) {
	t := &target{dir: folder.Dir(url), interval: defaultInterval}
	return t, t.keys(), nil
}

// S3Connector reads delta+s3://BUCKET/PREFIX.
func S3Connector(url string, _ keys.Folder) (connector.Target, keys.Map, error) {
	s3, err := bucket.ParseS3(strings.TrimPrefix(url, "delta+"))
	t := &target{s3: s3, interval: defaultInterval}
	return t, t.keys(), err
}

// A target is a table in a folder, or else on S3.
type target struct {
	dir      string
	s3       bucket.S3URL
	interval time.Duration
}

func (t *target) keys() keys.Map {
	return keys.Map{"commit_interval": keys.Text(func(s string) (err error) {
		t.interval, err = time.ParseDuration(s)
		if err != nil || t.interval < time.Millisecond || t.interval > maxInterval {
			return fmt.Errorf("%q is not a time from 1ms to %v, such as %v", s, maxInterval, defaultInterval)
		}
		return nil
	})}
}

func (t *target) String() string {
	if t.dir == "" {
		return "delta+" + t.s3.String()
	}
	return "delta://" + t.dir
}

func (t *target) Places() []string {
	if t.dir == "" {
		return []string{t.s3.Place()}
	}
	return []string{t.String()}
}

func (t *target) Open(logger *slog.Logger) (connector.Store, error) {
	store, err := t.open(logger)
	if err != nil {
		return nil, err
	}
	return local.Store(pacedStore{store, t.interval}), nil
}

func (t *target) open(logger *slog.Logger) (_ *Store, err error) {
	var files bucket.Bucket = bucket.Folder(t.dir)
	if t.dir == "" {
		files, err = t.s3.Open()
		if err != nil {
			return nil, err
		}
	}
	return Open(files, logger.With("table", t.String())), nil
}

// A pacedStore asks for time between commits, since each one writes files that readers must list.
type pacedStore struct {
	*Store
	interval time.Duration
}

func (s pacedStore) CommitInterval() time.Duration { return s.interval }

// Check reads the table's log, and writes nothing to it.
func (t *target) Check(ctx context.Context, e *connector.TargetExam) {
	if t.dir != "" { // it need not be private, since other users' engines may well read it
		if _, err := exam.Writable(t.dir); err != nil {
			e.Fault(err.Error(), "Choose another folder, or make this one and give it to the daemon's user")
			return
		}
	}
	store, err := t.open(exam.Quiet)
	if err != nil {
		e.Failed(err, "")
		return
	}
	defer store.Close()
	read := func() (span.Position, error) {
		ctx, cancel := context.WithTimeout(ctx, 6*exam.Timeout)
		defer cancel()
		return store.Position(ctx, e.Log)
	}
	pos, err := read()
	if err != nil {
		e.Failed(err, "")
		return
	}
	if mark := store.ExplainMark(pos, e.Log, e.Name); mark != nil {
		e.Failed(fmt.Errorf("it would halt: %w", mark), "")
		return
	}
	e.CheckPosition(pos, read)
}

func (*target) KeepsChanges() {}
