package mysql

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	wire "github.com/go-mysql-org/go-mysql/mysql"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/driver/mysql"
)

// A packet is statements for one table that go to the server together.
type packet struct {
	table, statements string
	// changedValues is how many values the server is expected to warn of.
	changedValues int
	// load is tried first, if the statement is one INSERT of many rows.
	load load
}

// A sender runs packets in order while the next ones are built. It runs none after one has failed. Nobody else may use
// the session's connection from a call of send until wait or stop has returned.
type sender struct {
	packets chan packet
	// room has a unit for each byte that may wait or be running.
	room *semaphore.Weighted
	// unfinished counts the packets that wait or are running.
	unfinished atomic.Int64
	group      *errgroup.Group
	// running ends with the first error.
	running context.Context
}

const maxUnsent = maxHeld

// weight lets a packet over the limit go alone.
func (p packet) weight() int64 { return int64(min(len(p.statements), maxUnsent)) }

// startSender returns one that must be stopped.
func (c *session) startSender() *sender {
	s := &sender{packets: make(chan packet, maxUnsent/packetSize), room: semaphore.NewWeighted(maxUnsent)}
	s.group, s.running = errgroup.WithContext(c.ctx)
	s.group.Go(func() error {
		for p := range s.packets {
			if err := c.run(p); err != nil {
				return aboutTable(p.table, err)
			}
			s.unfinished.Add(-1)
			s.room.Release(p.weight())
		}
		return nil
	})
	return s
}

// send returns once a packet is queued. An error is that of an earlier one.
func (s *sender) send(p packet) error {
	if s.room.Acquire(s.running, p.weight()) == nil {
		s.unfinished.Add(1)
		select {
		case s.packets <- p:
			return nil
		case <-s.running.Done():
		}
	}
	return context.Cause(s.running)
}

// wait returns once all packets have run.
func (s *sender) wait() error {
	if s.room.Acquire(s.running, maxUnsent) != nil {
		return context.Cause(s.running)
	}
	s.room.Release(maxUnsent)
	return nil
}

func (s *sender) isIdle() bool { return s.unfinished.Load() == 0 }

// stop runs the packets that are left, and returns the first error.
func (s *sender) stop() error {
	close(s.packets)
	return s.group.Wait()
}

// changedValueCodes are the warnings and notes which say that a value was not stored as it was given. 0 is the target's own.
var changedValueCodes = []string{"0", "1048", "1263", "1264", "1265", "1292", "1299", "1300", "1364", "1366", "1367", "1406", "1411", "1916", "1917", "1918", "1977", "3854"}

func (c *session) run(p packet) error {
	if isLoaded, err := c.tryLoad(p.load); isLoaded || err != nil {
		return err
	}
	warnings, err := c.query(p.statements)
	warnings = slices.DeleteFunc(warnings, func(row []string) bool { return !slices.Contains(changedValueCodes, row[1]) })
	switch {
	case mysql.Code(err) == wire.ER_DATA_OUT_OF_RANGE && strings.Contains(err.Error(), largestInteger):
		return rejectUntil(p.table, "a row has the same value in a unique index as a row with another key", "Drop that index, or remove the other row")
	case err == nil && len(warnings) > p.changedValues:
		return reject(p.table, "%s", words.Join(warnings[:p.changedValues+1], "; ", func(row []string) string { return row[2] }))
	}
	return err
}
