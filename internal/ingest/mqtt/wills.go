package mqtt

import (
	"context"
	"encoding/binary"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/ingest/listen"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/span"
)

// A will is kept in the log from its CONNECT on, so that it outlasts the daemon. It is apart from its session, whose state
// is written much more often.
type will struct {
	*publication
	// delay is how many seconds its client has to resume the session.
	delay uint32
}

// spentWill replaces a will in the same write that appends it.
var spentWill = []byte{stateVersion}

// placeOfWill has no expiry to speak of, since each will is either appended or withdrawn.
func placeOfWill(who identity) writer.Session {
	return writer.Session{Name: willPrefix + string(who), Life: math.MaxInt32 * time.Second}
}

func (w will) encode() []byte {
	b := binary.BigEndian.AppendUint32([]byte{stateVersion}, w.delay)
	return appendBinary(appendBinary(appendWithVarint(b, w.encoded), w.topic), w.payload)
}

// decodeWill returns no publication for no state, or for a spent will.
func decodeWill(state []byte) (w will, err error) {
	if state == nil {
		return w, nil
	}
	err = decodeState(state, func(r *reader) {
		if len(r.rest) > 0 {
			w = will{delay: r.uint32(), publication: r.will(version5)}
		}
	})
	return w, err
}

func storedWill(log *writer.Writer, who identity) (will, error) {
	return decodeWill(log.SessionState(placeOfWill(who).Name))
}

// appendWill appends an identity's stored will, if it has one, and forgets it. It needs the claim. It returns a refusal if
// the table or the config has changed since the CONNECT, and no longer takes the will.
func (c *converter) appendWill(ctx context.Context, who identity) error {
	w, err := storedWill(c.log, who)
	if err != nil {
		return err
	}
	var refused error
	if w.publication != nil {
		t, tally, err := c.transaction(w.publication)
		if err == nil {
			_, err = c.log.AppendInSession(ctx, placeOfWill(who), []span.Transaction{t}, replaceWith(spentWill))
		}
		if isRefusal(err) {
			refused = fmt.Errorf("the will of %s: %w", who, err)
		} else if err != nil {
			return err
		}
		c.log.Count(tally, 0)
	}
	if _, err := c.log.EndSession(placeOfWill(who).Name); err != nil {
		return err
	}
	return refused
}

// adopt returns since when the log has had a writer. A new one's wills are from connections that ended with another
// daemon, so it schedules them.
func (b *broker) adopt(log *writer.Writer) (since time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.log != log {
		b.log, b.since = log, time.Now()
		for _, p := range log.Producers() {
			if name, ok := strings.CutPrefix(p.Name, willPrefix); ok {
				w, _ := storedWill(log, identity(name)) // an error is reported once it is due
				b.wills[identity(name)] = b.since.Add(seconds(w.delay))
			}
		}
	}
	return b.since
}

// scheduleWill needs the claim.
func (b *broker) scheduleWill(who identity, delay time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.wills[who] = time.Now().Add(delay)
}

// unscheduleWill needs the claim.
func (b *broker) unscheduleWill(who identity) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.wills, who)
}

func (b *broker) isWillDue(who identity) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	due, isScheduled := b.wills[who]
	return isScheduled && !due.After(time.Now())
}

func (b *broker) dueWills() (due []identity) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	for who, at := range b.wills {
		if !at.After(now) {
			due = append(due, who)
		}
	}
	return due
}

// Work appends wills as they become due.
func (b *broker) Work(ctx context.Context, host listen.Host) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for ctx.Err() == nil {
		if log, err := host.Writer(ctx); err == nil { // otherwise they are another daemon's to append
			b.adopt(log)
			b.appendDueWills(ctx, log, host.Logger)
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		case <-b.wake:
		}
	}
}

const willRetry = 10 * time.Second

func (b *broker) appendDueWills(ctx context.Context, log *writer.Writer, logger *slog.Logger) {
	due, converter := b.dueWills(), newConverter(b.routes, log)
	for _, who := range due {
		if ctx.Err() != nil || b.tryClaim(who, func() {}) != nil {
			continue
		}
		if b.isWillDue(who) { // its client may have come and gone meanwhile
			b.unscheduleWill(who)
			if err := converter.appendWill(ctx, who); isRefusal(err) {
				logger.Error("a will is refused", "error", words.Error(err))
			} else if err != nil && ctx.Err() == nil {
				logger.Warn("a will has to wait", "session", string(who), "error", words.Error(err))
				b.scheduleWill(who, willRetry)
			}
		}
		b.unclaim(who)
	}
	if len(due) > 0 {
		_ = log.Commit() // if this fails, the log's next writer finds the wills again
	}
}
