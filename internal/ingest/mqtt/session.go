package mqtt

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/logplayer/logplayer/internal/log/writer"
)

const (
	// receiveMaximum is how many messages a client of MQTT 5 is told that it may have in flight. Some ignore that, and
	// 3.1.1 cannot say it, so the limit that is enforced is maxPending. The whole state is written with each change.
	receiveMaximum = 256
	maxPending     = 1024

	// maxExpiry bounds a session's expiry interval, in seconds, since the log has only so much room for sessions.
	maxExpiry = 30 * 24 * 60 * 60
	// The log keeps a state for afterlife longer than its session lasts. A connected client's is written again once it is
	// older than refreshAfter.
	afterlife    = 24 * time.Hour
	refreshAfter = time.Hour
	// resendWindow is how long a connection has to send again what an earlier session left pending.
	resendWindow = 10 * time.Minute

	stateVersion = 1
)

// A session is what the log keeps of a client. It does no I/O.
//
// A message of QoS 2 is appended when it arrives, and is pending until its PUBREL. MQTT would have the pending ones
// forgotten when a session ends, but real clients send them again after a clean start. So the next session inherits them.
// That loses no message. No PUBCOMP has been sent for a pending record, and it stops being pending before one is. So even
// if an equal message is mistaken for a resend, each PUBCOMP still stands for a record of its own, with that content.
//
// A released message is never remembered, for the same reason: its record is spoken for.
type session struct {
	// expiry is how many seconds it outlasts its connection.
	expiry uint32
	// left is when its connection ended, in Unix milliseconds. It is 0 if that has not ended, or did so with the daemon.
	left    int64
	pending []pending
}

type pending struct {
	id          uint16
	isInherited bool
	// fingerprint tells a resend from a new message of a client that has lost its own state, and so uses the id again.
	fingerprint uint64
}

// isAlive reports whether the session can be resumed. The log has had its present writer since the given time.
func (s *session) isAlive(now, since time.Time) bool {
	if s.left != 0 {
		since = time.UnixMilli(s.left)
	}
	return s.expiry > 0 && now.Before(since.Add(seconds(s.expiry)))
}

func seconds[T uint16 | uint32](n T) time.Duration { return time.Duration(n) * time.Second }

// startOver makes this the next session of the same client.
func (s *session) startOver() {
	for i := range s.pending {
		s.pending[i].isInherited = true
	}
}

func (s *session) forgetInherited() {
	s.pending = slices.DeleteFunc(s.pending, func(p pending) bool { return p.isInherited })
}

// has reports whether the log has a message already.
func (s *session) has(id uint16, fingerprint uint64, isDup bool) bool {
	return slices.ContainsFunc(s.pending, func(p pending) bool {
		return p.id == id && p.fingerprint == fingerprint && (isDup || !p.isInherited)
	})
}

// makeRoom reports whether there can be a further pending message.
func (s *session) makeRoom() bool {
	if len(s.pending) >= maxPending {
		s.forgetInherited()
	}
	return len(s.pending) < maxPending
}

func (s *session) isPending(id uint16) bool {
	return slices.ContainsFunc(s.pending, func(p pending) bool { return p.id == id })
}

// remove reports whether the id was pending.
func (s *session) remove(id uint16) bool {
	before := len(s.pending)
	s.pending = slices.DeleteFunc(s.pending, func(p pending) bool { return p.id == id })
	return len(s.pending) < before
}

// isWorthKeeping reports whether a later connection could tell the session from none.
func (s *session) isWorthKeeping() bool { return s.expiry > 0 || len(s.pending) > 0 }

// place says how the log is to keep the session.
func (s *session) place(who identity) writer.Session {
	return writer.Session{Name: sessionPrefix + string(who), Life: seconds(s.expiry) + afterlife, IsDisposable: s.expiry == 0}
}

const pendingBytes = 11

func (s *session) encode() []byte {
	b := append(make([]byte, 0, 13+pendingBytes*len(s.pending)), stateVersion)
	b = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(b, s.expiry), uint64(s.left))
	for _, p := range s.pending {
		var flags byte
		if p.isInherited {
			flags = 1
		}
		b = binary.BigEndian.AppendUint64(append(binary.BigEndian.AppendUint16(b, p.id), flags), p.fingerprint)
	}
	return b
}

// decodeSession returns the zero session for no state.
func decodeSession(state []byte) (s session, err error) {
	if state == nil {
		return s, nil
	}
	err = decodeState(state, func(r *reader) {
		s.expiry, s.left = r.uint32(), int64(r.number(8))
		for len(r.rest) > 0 {
			s.pending = append(s.pending, pending{r.uint16(), r.uint8() != 0, r.number(8)})
		}
	})
	return s, err
}

// decodeState checks a state's version, and that read takes all the rest.
func decodeState(state []byte, read func(*reader)) error {
	r := reader{rest: state}
	if v := r.uint8(); v != stateVersion {
		return fmt.Errorf("its state in the log has version %d, and this daemon reads version %d", v, stateVersion)
	}
	read(&r)
	if r.end() != nil {
		return fmt.Errorf("its state in the log is damaged: %s", r.err.Error()) // not wrapped, since the client is not at fault
	}
	return nil
}

// replaceWith is the step of a claim's owner, which knows that nobody else has changed the state.
func replaceWith(state []byte) writer.Step {
	return func([]byte) ([]byte, error) { return state, nil }
}
