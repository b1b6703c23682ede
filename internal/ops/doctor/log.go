package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/log/embedded"
	"github.com/logplayer/logplayer/internal/log/remote"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/source"
	"github.com/logplayer/logplayer/internal/storage/disk"
	"github.com/logplayer/logplayer/internal/storage/segment"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// A logInfo is what doctor could find out about the log.
type logInfo struct {
	txlog.Log // nil if it cannot be read. Only Describe may be called
	name      string
	absent    bool // the daemon would make a new one
	locked    bool
	// sources is the state that the log stores for each source. An embedded log can be asked only while its daemon is
	// stopped.
	sources map[string]source.Stored
	// positions are those that the log keeps for targets, by name, if it could be asked for its sources.
	positions map[string]span.Position
	findings  []exam.Finding
}

func (e *checker) findLog(ctx context.Context) *logInfo {
	log := &logInfo{name: cmp.Or(e.Log.Name, txlog.DefaultName), sources: map[string]source.Stored{}}
	s := exam.Report{Subject: "log", Found: &log.findings}
	var found txlog.Log
	switch {
	case e.Log.Addr != "":
		found = e.openRemoteLog(ctx, s)
	case e.Log.OnKafka():
		found = e.openKafkaLog(ctx, s, log)
	default:
		found = e.openEmbeddedLog(s, log)
	}
	e.findPortOwner(ctx, log.locked)
	if log.locked {
		found = e.runningLog(ctx, s)
	}
	if found == nil {
		return log
	}
	ctx, cancel := context.WithTimeout(ctx, exam.Timeout)
	defer cancel()
	switch d, err := found.Describe(ctx, 0); {
	case err != nil && e.Log.OnKafka():
		s.Failed(err, "")
	case err != nil:
		exam.Unreachable(s, "daemon", cmp.Or(e.Log.Addr, e.Listen), err)
	case e.Log.Name != "" && d.Name != e.Log.Name:
		s.Fault(fmt.Sprintf("it is named %q, not %q", d.Name, e.Log.Name), "Set log.name to that, or leave it out")
	case d.Base == d.End:
		log.Log, log.name = found, d.Name
		s.OK("%q has no entries, and is at index %d", d.Name, d.End.Index())
	default:
		log.Log, log.name = found, d.Name
		s.OK("%q has %s", d.Name, words.Entries(d.Base.Index()+1, d.End.Index()))
	}
	return log
}

func (e *checker) openRemoteLog(ctx context.Context, s exam.Report) txlog.Log {
	e.checkCredentials(s, e.Log.Addr, e.Log.Credentials)
	conn := exam.Dial(s, e.Log.Addr, e.Log.Credentials)
	if conn == nil {
		return nil
	}
	e.closers = append(e.closers, conn.Close)
	ctx, cancel := context.WithTimeout(ctx, exam.Timeout)
	defer cancel()
	// Any token may describe the log. This call takes the same right as reading it.
	if _, err := pb.NewLogClient(conn).GetProducer(ctx, &pb.GetProducerRequest{Producer: "doctor"}); exam.Denied(err) || ctx.Err() != nil {
		exam.Unreachable(s, "daemon", e.Log.Addr, rpc.Plain(err))
		return nil
	}
	return remote.Over(conn)
}

// openEmbeddedLog opens a stopped daemon's log as the daemon would, but with all writes dropped.
func (e *checker) openEmbeddedLog(s exam.Report, log *logInfo) txlog.Log {
	folder, err := disk.Lock(e.LogDir())
	var service *embedded.Log
	if err == nil {
		service, err = embedded.Open(e.Log.Name, wal.Options{Dir: e.LogDir(), Logger: exam.Quiet, Env: disk.Env{Folder: readOnlyFolder{folder}}})
	}
	if err == nil {
		for i := 0; err == nil && i < len(e.Sources); i++ {
			log.sources[e.Sources[i].Name], err = source.ReadStored(service.Writer, e.Sources[i])
		}
		// Closing unlocks the folder. Describe still works afterwards.
		err = errors.Join(err, e.readPositions(service.Writer, log), service.Close())
	}
	switch {
	case errors.Is(err, disk.ErrLocked):
		log.locked = true
	case errors.Is(err, errWouldCreate), errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		log.absent = true
		s.OK("there is none yet, so the daemon will make one named %q", log.name)
	case errors.Is(err, fs.ErrPermission):
		s.Failed(err, ownershipRemedy(e.Data))
	case err != nil:
		s.Failed(err, "See what else is wrong with it: logplayer log check "+words.Arg(e.Data))
	default:
		return service
	}
	return nil
}

// readPositions reads those of the targets that cannot keep their own.
func (e *checker) readPositions(w *writer.Writer, log *logInfo) error {
	names := e.AtLeastOnce()
	log.positions = map[string]span.Position{}
	for place, name := range names {
		progress, err := w.TargetProgress(place, names)
		if err != nil {
			return err
		}
		log.positions[name] = progress.Position
	}
	return nil
}

// runningLog returns the log of the daemon that holds the port, if that is the one in the folder.
func (e *checker) runningLog(ctx context.Context, s exam.Report) txlog.Log {
	ctx, cancel := context.WithTimeout(ctx, exam.Timeout)
	defer cancel()
	if e.portOwner.isDaemon && e.portOwner.log == nil {
		return nil // which checkRunning reports
	}
	if e.portOwner.isDaemon {
		if d, err := e.portOwner.log.Describe(ctx, 0); err == nil && d.End.LogID() == storedID(e.LogDir()) {
			return e.portOwner.log
		}
	}
	s.Fault(fmt.Sprintf("%s is in use by a process that does not serve it on %s", e.LogDir(), e.Listen),
		"Stop that process before starting with this config, or choose another `data`")
	return nil
}

// storedID returns the id of the log in a folder, or 0.
func storedID(dir string) uint64 {
	file, err := os.Open(filepath.Join(dir, segment.HeadName))
	if err != nil {
		return 0
	}
	defer file.Close()
	head, _ := segment.ReadHead(file, file.Name())
	return head.LogID
}
