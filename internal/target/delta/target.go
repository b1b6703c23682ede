package delta

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/connector/keys"
	"github.com/logplayer/logplayer/internal/deliver/local"
	"github.com/logplayer/logplayer/internal/driver/bucket"
	"github.com/logplayer/logplayer/shard"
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
	_, _, err := cutPattern(t.dir)
	return t, t.keys(), err
}

// S3Connector reads delta+s3://BUCKET/PREFIX.
func S3Connector(url string, _ keys.Folder) (connector.Target, keys.Map, error) {
	s3, err := bucket.ParseS3(strings.TrimPrefix(url, "delta+"))
	if err == nil {
		_, _, err = cutPattern(s3.Prefix())
	}
	t := &target{s3: s3, interval: defaultInterval}
	return t, t.keys(), err
}

// A target is a table or a lake, in a folder or else on S3.
type target struct {
	Options
	dir      string
	s3       bucket.S3URL
	interval time.Duration
}

func (t *target) keys() keys.Map {
	return keys.Map{
		"commit_interval": keys.Text(func(s string) (err error) {
			t.interval, err = time.ParseDuration(s)
			if err != nil || t.interval < time.Millisecond || t.interval > maxInterval {
				return fmt.Errorf("%q is not a time from 1ms to %v, such as %v", s, maxInterval, defaultInterval)
			}
			return nil
		}),
		"rows": keys.Text(func(s string) error {
			if s != "changes" && s != "latest" {
				return fmt.Errorf("%q is neither changes nor latest", s)
			}
			t.Latest = s == "latest"
			return nil
		}),
		"partition_by": keys.List(keys.Text(t.PartitionBy.Add)),
		"history": keys.Text(func(s string) (err error) {
			t.History, err = time.ParseDuration(s)
			if err != nil || t.History < leastHistory {
				return fmt.Errorf("%q is not a time of at least 1m, such as 24h", s)
			}
			return nil
		}),
	}
}

func (t *target) String() string {
	if t.dir == "" {
		return "delta+" + strings.NewReplacer("%7B", "{", "%7D", "}").Replace(t.s3.String())
	}
	return "delta://" + t.dir
}

func (t *target) Places() []string {
	if t.dir == "" {
		return []string{t.s3.Place()}
	}
	return []string{t.String()}
}

// A store is a Store or a Lake.
type store interface {
	shard.Store
	shard.Emptier
	shard.Able
	io.Closer
	connector.ReseedChecker
	connector.TableChecker
	connector.Typer
	connector.Marker
	connector.RowReader
}

func (t *target) Open(logger *slog.Logger) (connector.Store, error) {
	s, err := t.open(logger)
	if err != nil {
		return nil, err
	}
	return local.Store(pacedStore{s, t.interval}), nil
}

// root returns the folder or prefix of the table, or that under which a lake has its tables.
func (t *target) root() (string, Pattern) {
	root, pattern, _ := cutPattern(cmp.Or(t.dir, t.s3.Prefix())) // the connector has refused one that fails
	return root, pattern
}

func (t *target) open(logger *slog.Logger) (_ store, err error) {
	root, pattern := t.root()
	var files bucket.Bucket = bucket.Folder(root)
	if t.dir == "" {
		files, err = t.s3.WithPrefix(root).Open()
		if err != nil {
			return nil, err
		}
	}
	logger = logger.With("table", t.String())
	if pattern != "" {
		return OpenLake(files, pattern, t.Options, logger), nil
	}
	return Open(files, t.Options, logger), nil
}

// A pacedStore asks for time between commits, since each one writes files that readers must list.
type pacedStore struct {
	store
	interval time.Duration
}

func (s pacedStore) CommitInterval() time.Duration { return s.interval }

// Abilities implements connector.Capable.
func (t *target) Abilities(context.Context) (span.Abilities, error) {
	return t.Options.Abilities(), nil
}

// KeepsNames implements connector.NameKeeper. A folder cannot be moved in one step.
func (t *target) KeepsNames() bool {
	_, pattern := t.root()
	return t.Latest && pattern != ""
}

// Check reads the table's log, and writes nothing to it.
func (t *target) Check(ctx context.Context, e *connector.TargetExam) {
	if t.dir != "" { // it need not be private, since other users' engines may well read it
		root, _ := t.root()
		if _, err := exam.Writable(root); err != nil {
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
	if lake, isLake := store.(*Lake); isLake {
		if _, err := lake.checkTables(ctx, e.Log, func(string, *Store, span.Position) error { return nil }); err != nil {
			e.Failed(err, "")
			return
		}
	}
	e.CheckPosition(pos, read)
}

func (*target) KeepsChanges() {}

func (*target) ReadsRows() {}
