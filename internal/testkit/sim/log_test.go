package sim

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"syscall"
	"time"

	"github.com/logplayer/logplayer/internal/log/embedded"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/storage/disk"
	"github.com/logplayer/logplayer/internal/testkit/disktest"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

type logNode struct {
	*world
	disk    *disktest.Disk
	service *embedded.Log // nil while the log is down
	base    uint64
	orphans []*producer

	backup        map[string][]byte
	backupHistory []transaction
	backupEnd     uint64
	wentBack      bool
}

func (l *logNode) open() {
	if l.service != nil {
		return
	}
	service, err := embedded.Open("", wal.Options{
		MaxBytes: 4 << 10, Retain: 20 * time.Second, Logger: slog.New(slog.DiscardHandler),
		Env: disk.Env{Folder: l.disk.Folder(), Now: func() time.Time { return l.now }, Random: l.random.Uint64},
	})
	if err == nil {
		err = service.SetHolds(context.Background(), []txlog.Hold{{Name: "0"}, {Name: "1"}})
	}
	if l.failed(err) {
		return
	}
	info := service.Info()
	l.note("log opens with (%d,%d]", info.Base.Index(), info.End.Index())
	if l.model.history != nil && info.End.Index() < uint64(len(*l.model.history)) {
		l.note(logLostTail, info.End.Index())
	}
	l.model.reopened(info.End.Index())
	for index := range info.End.Index() + 1 {
		if at, _ := service.Describe(context.Background(), index); !at.At.IsEmpty() {
			l.model.shown(at.At)
		}
	}
	l.service, l.base = service, info.Base.Index()
}

// failed crashes the log after a fault of its disk. Any other error is a violation.
func (l *logNode) failed(err error) bool {
	if err == nil {
		return false
	}
	if !errors.Is(err, disktest.ErrDead) && !errors.Is(err, syscall.EIO) {
		failf("the log failed by itself: %v", err)
	}
	if l.chance(50) {
		l.cutPower()
	} else {
		l.crash()
	}
	return true
}

func (l *logNode) tend() {
	l.now = l.now.Add(time.Second)
	if l.service != nil && !l.failed(l.service.Maintain()) {
		l.sawTrim()
	}
}

// hearOrphan takes a late request from a producer that has hung up.
func (l *logNode) hearOrphan() {
	l.orphans = slices.DeleteFunc(l.orphans, func(p *producer) bool { return len(p.requests) == 0 })
	if len(l.orphans) > 0 {
		pick(l.world, l.orphans).append()
	}
}

func (l *logNode) sawTrim() {
	if base := l.service.Info().Base.Index(); base != l.base {
		l.note(logTrimmed, base)
		l.base = base
	}
}

// read returns one span of a few entries, from after up to at most the index.
func (l *logNode) read(after span.Position, to uint64, selectors ...span.Selector) (span.Span, error) {
	for s, err := range l.service.Read(context.Background(), after, min(to, after.Index()+1+l.random.Uint64N(4)), selectors) {
		if err != nil && !errors.Is(err, wal.ErrNotOnLog) {
			l.failed(err)
		}
		return s, err
	}
	return span.Span{}, errors.New("the range is empty")
}

func (l *logNode) crash() {
	l.note("log crashes")
	if l.service != nil {
		l.model.shown(l.service.Info().End)
	}
	l.service, l.orphans = nil, nil
	for _, p := range l.producers {
		p.disconnect()
	}
	for _, p := range l.players {
		p.crash()
	}
}

func (l *logNode) cutPower() {
	l.crash()
	l.note("log loses power")
	l.disk.CutPower()
}

// armDisk makes one of the next few operations fail, or be the process's last.
func (l *logNode) armDisk() {
	left, fault := l.random.IntN(12), pick(l.world, []error{disktest.ErrDead, syscall.EIO})
	l.disk.Before = func(op string) error {
		left--
		if left != -1 {
			return nil
		}
		l.note(diskFault, op, fault)
		return fault
	}
}

func (l *logNode) backUp() {
	if l.service != nil {
		l.backup, l.backupHistory, l.backupEnd = l.disk.Files(), slices.Clone(*l.model.history), l.service.Info().End.Index()
	}
}

func (l *logNode) restore() {
	if l.backup == nil {
		return
	}
	l.crash()
	l.note("log is restored to %d", l.backupEnd)
	l.disk.Restore(l.backup)
	history := slices.Clone(l.backupHistory)
	l.model.history, l.model.promised, l.base, l.wentBack = &history, l.backupEnd, 0, true
}
