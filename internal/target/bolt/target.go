package bolt

import (
	"context"
	"errors"
	"log/slog"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/connector/keys"
	"github.com/logplayer/logplayer/internal/deliver/local"
	"github.com/logplayer/logplayer/internal/storage/disk"
	"github.com/logplayer/logplayer/span"
)

// Connector reads bolt://DIR.
func Connector(url string, folder keys.Folder) (connector.Target, keys.Map, error) {
	return target{folder.Dir(url)}, nil, nil
}

type target struct{ dir string }

func (t target) String() string   { return "bolt://" + t.dir }
func (t target) Places() []string { return []string{t.String()} }

func (target) Abilities(context.Context) (span.Abilities, error) { return new(Store).Abilities(), nil }

func (t target) Open(*slog.Logger) (connector.Store, error) {
	store, err := Open(t.dir)
	if err != nil {
		return nil, err
	}
	return local.Store(store), nil
}

func (t target) Check(_ context.Context, e *connector.TargetExam) {
	if !exam.Folder(e.Report, t.dir) {
		return
	}
	read := func() (span.Position, error) { return StoredPosition(t.dir, e.Log) }
	switch pos, err := read(); {
	case errors.Is(err, disk.ErrLocked) && e.DaemonRuns:
		e.OK("its store is open, as a running daemon's would be. For its position: logplayer status")
	case errors.Is(err, disk.ErrLocked):
		e.Fault(t.dir+" is in use by another process", "Stop that, or if it is a shard, reach it with grpc://HOST:PORT")
	case err != nil:
		e.Failed(err, "Give the file to the daemon's user, or restore the store from a backup into a new folder: logplayer restore")
	default:
		e.CheckPosition(pos, read)
	}
}
