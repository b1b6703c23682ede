package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/notify"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/log/kafka/partition"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// waitingBytes is how much may wait for a commit before appends wait too.
const waitingBytes = 2 * partition.GroupBytes

// A Term is one daemon's time as the log's writer. It implements writer.Term, and does the I/O for a
// partition.Sequencer. Like the embedded log, it ends at its first failure, and the next term starts from what Kafka has.
type Term struct {
	log *Log
	// client sends batches and reads them back, on a connection for each.
	client            *kgo.Client
	producer          partition.Producer
	saver             *saver
	id                uint64
	maxEntry, maxNote int

	mu sync.Mutex
	// appended wakes commitAll, landed does so for the batch under way, and committed wakes the callers.
	appended, landed, committed notify.Cond
	cause, failure              error // why the term ended, and that error as producers get it
	sequencer                   *partition.Sequencer
	// view has all that the sequencer has read, and extent is what it held when it was taken.
	view                 view
	extent               partition.Extent
	base                 uint64 // as of a moment ago
	bytesSent            int64
	claimed, isResending bool
}

// begin starts a term from the state that the earlier ones have left.
func (l *Log) begin(ctx context.Context) (*Term, error) {
	log, state, err := l.existingTopics(ctx)
	if err != nil {
		return nil, err
	}
	t := &Term{log: l, maxEntry: log.MaxEntry(), maxNote: state.MaxEntry()}
	t.saver, err = l.newSaver(ctx, t.maxNote)
	if err != nil {
		return nil, err
	}
	t.client, err = l.NewClient()
	if err != nil {
		t.saver.close()
		return nil, err
	}
	if err := t.load(ctx); err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func (t *Term) close() {
	t.saver.close()
	t.client.Close()
}

func (t *Term) load(ctx context.Context) error {
	s, err := t.log.readState(ctx, t.client)
	if err != nil {
		return err
	}
	if s.HasPassedGap() {
		t.log.Logger.Warn("going on although notes are lost, as log.accept_state_loss allows", "index", t.log.AcceptStateLoss)
	}
	t.view, t.extent, t.id, t.base, t.saver.end = s.log, s.extent, s.log.logID(), uint64(s.log.start), s.savedEnd
	t.sequencer = partition.NewSequencer(s.State, max(rand.Uint64(), 1), t.maxEntry)
	if string(s.Note(formatNote)) != format || s.Note(partition.SavedNote) == nil {
		// A release that knows only format 1 refuses the log from here on, before any record that it could not read.
		if err := t.saver.store(ctx, append(formatNotes(s.log), s.Save(s.extent)...)); err != nil {
			return err
		}
	}
	t.producer.ID, t.producer.Epoch, err = t.client.ProducerID(ctx)
	return err
}

// run does the term's work, and calls lead beside that, until one of them fails. It then saves the notes if it still can.
func (t *Term) run(ctx context.Context, lead func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	// The batch or save that is under way outlasts the term by a moment, so that the last save covers all that has landed.
	saving, stopSaving := context.WithCancel(context.WithoutCancel(ctx))
	defer stopSaving()
	defer context.AfterFunc(ctx, func() {
		t.fail(context.Cause(ctx))
		time.AfterFunc(leaveTimeout, stopSaving)
	})()
	landing, stopLanding := context.WithCancel(saving)
	defer stopLanding()
	for _, work := range []func() error{func() error { return t.commitAll(ctx, landing) }, func() error { return t.readBack(landing) }} {
		group.Go(func() error {
			err := work()
			t.fail(err) // before the other fails for having been stopped
			stopLanding()
			return t.reason()
		})
	}
	group.Go(func() error { return t.keepSaved(ctx, saving) })
	group.Go(func() error { return t.watchTopics(ctx) })
	group.Go(func() error { return lead(ctx) })
	err := group.Wait()
	t.fail(err)
	if t.isClaimed() && !t.sequencer.IsSaved() {
		_ = t.save(saving) // without it, the next term reads more of the log
	}
	return err
}

// Claim returns once the term's state is known to be the log's latest, and has been saved. A save ends the knowledge of
// what the log has lost, so call it after that has been noted.
func (t *Term) Claim(ctx context.Context) error {
	t.mu.Lock()
	ticket := t.sequencer.Claim()
	t.appended.Broadcast()
	t.mu.Unlock()
	if t.Sync(ticket) != nil {
		return t.reason()
	}
	if err := t.save(ctx); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.claimed = true
	return nil
}

func (t *Term) isClaimed() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.claimed
}

// AwaitRoom returns once less than the limit waits for a commit. Callers that are released together may exceed it by the
// size of their appends.
func (t *Term) AwaitRoom(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.committed.Wait(ctx, &t.mu, func() bool { return t.failure != nil || t.sequencer.Waiting() < waitingBytes })
}

// Append is as in wal.Log, but never waits, and never finds the log full.
func (t *Term) Append(transactions []span.Transaction, notes func(last uint64) []wal.Note) (wal.Ticket, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failure != nil {
		return 0, t.failure
	}
	t.appended.Broadcast()
	return t.sequencer.Append(transactions, time.Now().UnixNano(), notes, t.checkNoteSize)
}

func (t *Term) checkNoteSize(n wal.Note) error {
	if len(n.Key)+len(n.Value) > t.maxNote {
		return problem.Errorf("the log's note %.300q is over the limit of %s", n.Key, limit.Size(t.maxNote)).
			Fix("Raise max.message.bytes of topic %s", t.log.stateTopic())
	}
	return nil
}

// Sync returns once the appends up to the ticket are committed, and any reader can see their entries.
func (t *Term) Sync(ticket wal.Ticket) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	isCommitted := func() bool { return t.sequencer.Committed() >= ticket }
	_ = t.committed.Wait(context.Background(), &t.mu, func() bool { return t.failure != nil || isCommitted() }) // a commit has a deadline
	if !isCommitted() {
		return rpc.Standby(fmt.Errorf("what it was committing may or may not be in the log: %w", t.cause))
	}
	return nil
}

// Note returns the committed value of a note, or nil.
func (t *Term) Note(key string) []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.sequencer.Note(key)
}

// Notes returns all committed notes.
func (t *Term) Notes() map[string][]byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.sequencer.Notes()
}

// Info fills in only the failure, and the log id and index of the base and the end.
func (t *Term) Info() wal.Info {
	t.mu.Lock()
	defer t.mu.Unlock()
	return wal.Info{Base: span.NewPosition(t.id, 0, t.base, 0), End: span.NewPosition(t.id, 0, uint64(t.sequencer.End()), 0), Failure: t.failure}
}

// LastEntry returns the index of the last entry that has been sent to Kafka, or a higher one.
func (t *Term) LastEntry() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return uint64(t.sequencer.LastEntry())
}

// MaxEntry returns the size of the largest transaction that the topic takes.
func (t *Term) MaxEntry() int { return t.maxEntry }

func (t *Term) String() string { return t.log.URL.String() }

// Lost reports whether an unclean election has dropped the entry that a note names. It can tell only before Claim.
func (t *Term) Lost(key string, index uint64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.sequencer.Lost(key, index)
}

func (t *Term) fail(cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cause = cmp.Or(t.cause, cause)
	t.failure = rpc.Standby(t.cause)
	t.committed.Broadcast()
}

func (t *Term) reason() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.cause
}

var errLimitChanged = errors.New("a topic's max.message.bytes has changed")

// watchTopics follows the log's base. It fails once a topic's size limit differs from the one that the term started with.
func (t *Term) watchTopics(ctx context.Context) error {
	for {
		if err := retry.Sleep(ctx, configPollInterval, nil); err != nil {
			return err
		}
		if log, state, err := t.log.Topics(ctx); err == nil && (log.MaxEntry() != t.maxEntry || state.MaxEntry() != t.maxNote) {
			return errLimitChanged
		}
		t.updateBase(ctx)
	}
}

// updateBase leaves the base as it is if Kafka does not answer, which only delays the collection of schemas.
func (t *Term) updateBase(ctx context.Context) {
	v, err := t.log.currentView(ctx, t.log.URL.Topic)
	if err != nil || v.logID() != t.id {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.base = uint64(v.start)
}
