package files

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/span"
)

// A namedLoad appends what a named producer has not appended before.
type namedLoad struct {
	*Job
	ctx    context.Context
	loaded []loadedFile // while a file is being appended, it is the last
	number uint64       // of the last transaction that was queued

	// The open file, and what has been read of it.
	source *source
	read   loadedFile
	// doneBefore is how much of the input had been read when the file was opened.
	doneBefore uint64

	// group waits for its checkpoint, which needs the hashes of all its transactions.
	group      []located
	hashes     []uint64
	groupBytes int
	queueErr   error
	mutations  []span.Mutation

	// earlier is set until the input has been matched with a checkpoint of the first version.
	earlier *wholeInput
}

type located struct {
	span.Transaction
	at        location
	malformed error
}

// A wholeInput is a checkpoint with one hash for all that a producer has appended, from any number of files.
type wholeInput struct {
	client.Progress
	hash  hash.Hash
	count uint64
}

func (j *Job) loadOnce(ctx context.Context) (err error) {
	before := j.Producer.Progress()
	l := &namedLoad{Job: j, ctx: ctx, number: before.Number}
	if len(before.Checkpoint) == 1+sha256.Size && before.Checkpoint[0] == wholeInputVersion {
		l.earlier = &wholeInput{Progress: before, hash: sha256.New()}
	} else if before.Number > 0 {
		l.loaded, err = decodeCheckpoint(before)
		if err != nil {
			return problem.Errorf("producer %q has been used by another program: %w", j.Name, err).Fix("Use another --producer")
		}
	}
	for _, f := range j.Input.files {
		if err := l.file(f); err != nil {
			return err
		}
	}
	if l.earlier != nil {
		return l.errOtherInput()
	}
	return nil
}

func (l *namedLoad) file(f inputFile) (err error) {
	l.source, err = l.open(f, l.flush)
	if err != nil {
		return err
	}
	defer func() { l.source.close() }()
	l.read, l.doneBefore = loadedFile{Path: hashPath(f.path)}, l.Input.Done.Load()
	var first *span.Transaction
	if l.earlier != nil {
		err = l.skipEarlier()
	} else {
		first, err = l.skipLoaded(f)
	}
	if err != nil {
		return err
	}
	skipped := l.read.Count
	if first != nil {
		skipped--
		l.hold(*first)
	}
	l.Skipped.Add(skipped)
	for l.queueErr == nil {
		var t span.Transaction
		t, err = l.next()
		if err != nil {
			break
		}
		l.hold(t)
	}
	if queueErr := l.flush(); queueErr != nil { // what comes before a bad record is appended
		return queueErr
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	switch {
	case skipped == 0 || l.earlier != nil: // in the second case, it is not known yet whether the file was loaded
	case skipped == l.read.Count:
		l.Note(fmt.Sprintf("%v was loaded before, and is skipped", f))
	default:
		l.Note(fmt.Sprintf("%v went on after its first %s, which had been loaded", f, words.Count(skipped, "transaction")))
	}
	return nil
}

func (l *namedLoad) next() (t span.Transaction, err error) {
	mutations, err := l.source.next()
	if err != nil {
		return t, err
	}
	t, err = span.NewTransaction(mutations...)
	if err != nil {
		return t, l.source.at.wrap(err)
	}
	l.read.add(t)
	return t, nil
}

// hold adds the transaction that was read last to the group.
func (l *namedLoad) hold(t span.Transaction) {
	const maxGroupBytes = 1 << 20
	l.group, l.hashes = append(l.group, located{t, l.source.at, l.source.malformed}), append(l.hashes, l.read.Hash)
	l.groupBytes += len(t.Bytes())
	if len(l.group) == maxGroup || l.groupBytes > maxGroupBytes {
		_ = l.flush() // the error is kept
	}
}

// flush queues the group. It is also called before each read of a stream, so that no record waits for the next.
func (l *namedLoad) flush() error {
	if len(l.group) == 0 || l.queueErr != nil {
		return l.queueErr
	}
	if len(l.loaded) > MaxFiles {
		l.queueErr = problem.Errorf("%s: producer %q has loaded %d files, which is as many as it can remember", l.source.at.file, l.Name, MaxFiles).
			Fix("Use another --producer for new files")
		return l.queueErr
	}
	current := &l.loaded[len(l.loaded)-1]
	checkpoint := encodeCheckpoint(l.number, l.loaded, l.hashes)
	for _, each := range l.group {
		l.mutations = slices.AppendSeq(l.mutations[:0], each.Mutations())
		l.queueErr = l.queue(l.ctx, each.at, each.malformed, checkpoint, l.mutations)
		if l.queueErr != nil {
			return l.queueErr
		}
		checkpoint = nil
	}
	l.number += uint64(len(l.group))
	current.Count, current.Hash = current.Count+uint64(len(l.group)), l.hashes[len(l.hashes)-1]
	l.group, l.hashes, l.groupBytes = l.group[:0], l.hashes[:0], 0
	return nil
}

// skipLoaded reads as much of the file as the log has, and makes it the last of the loaded ones. It returns the
// first transaction that the log lacks, if it had to read that.
func (l *namedLoad) skipLoaded(f inputFile) (first *span.Transaction, err error) {
	t, err := l.next()
	if errors.Is(err, io.EOF) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	match, err := l.findMatch(f)
	if err != nil {
		return nil, err
	}
	if match < 0 {
		l.loaded = append(l.loaded, loadedFile{Path: l.read.Path, First: l.read.First})
		return &t, l.goBackTo(f, 1)
	}
	if err := l.goBackTo(f, l.loaded[match].Count); err != nil {
		return nil, err
	}
	known, first, err := l.skipJoined(f, match)
	switch start := &l.loaded[match]; {
	case known.Count != start.Count: // a joined file is remembered beside its first part
	case first == nil || start.Path&^outgrown == known.Path:
		l.loaded = slices.Delete(l.loaded, match, match+1)
	default:
		start.Path |= outgrown
	}
	l.loaded = append(l.loaded, known)
	return first, err
}

// skipJoined reads past the other loaded files that follow the one with which the open file begins. It returns what the
// log has of the open file, and the transaction after that if there is one.
func (l *namedLoad) skipJoined(f inputFile, match int) (known loadedFile, first *span.Transaction, err error) {
	for {
		known = l.read
		t, err := l.next()
		if errors.Is(err, io.EOF) {
			return known, nil, nil
		} else if err != nil {
			return known, nil, err
		}
		var part loadedFile
		part.add(t)
		var longest uint64
		for _, i := range l.beginningWith(part.First) {
			if i == match || l.AsNew { // a file may grow by the records that it has already
				continue
			}
			for err == nil && part.Count < l.loaded[i].Count {
				var next span.Transaction
				if next, err = l.next(); err == nil {
					part.add(next)
				}
			}
			if err != nil && !errors.Is(err, io.EOF) {
				return known, nil, err
			} else if err == nil && part.Hash == l.loaded[i].Hash {
				longest = part.Count
			}
		}
		if err := l.goBackTo(f, known.Count+max(longest, 1)); err != nil || longest == 0 {
			return known, &t, err
		}
		l.Note(fmt.Sprintf("%v is joined from files that were loaded before: after its first %s, it has another of %d",
			f, words.Count(known.Count, "transaction"), longest))
	}
}

// beginningWith returns the indexes of the loaded files that have a first transaction, the shortest first.
func (l *namedLoad) beginningWith(first uint32) (indexes []int) {
	for i, known := range l.loaded {
		if known.First == first {
			indexes = append(indexes, i)
		}
	}
	slices.SortStableFunc(indexes, func(a, b int) int { return cmp.Compare(l.loaded[a].Count, l.loaded[b].Count) })
	return indexes
}

// findMatch returns the longest loaded file with which the open one begins, or -1. It is called after the first
// transaction, and reads on until no longer one can match.
func (l *namedLoad) findMatch(f inputFile) (match int, err error) {
	candidates, latest := l.beginningWith(l.read.First), -1
	match, doubt := -1, ""
	for i, known := range l.loaded {
		if known.Path&^outgrown == l.read.Path {
			latest = i
		}
		if known.Path == l.read.Path {
			doubt = "from there"
		}
	}
	if l.AsNew { // an export may return to what it has had before, so only a retry is the same file
		candidates = slices.DeleteFunc(candidates, func(i int) bool { return i != latest })
	}
	for _, i := range candidates {
		known := l.loaded[i]
		for err == nil && l.read.Count < known.Count {
			_, err = l.next()
		}
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return 0, err
		case err == nil && l.read.Hash == known.Hash:
			match, doubt = i, ""
		case match >= 0 && l.loaded[match].Count == known.Count:
		case known.Path == l.read.Path:
			doubt = "from there"
		case err != nil && (match < 0 || l.loaded[match].Path != l.read.Path): // it may be a part of that file
			doubt = "from a longer file with the same first record"
		}
	}
	isWhollyLoaded := match >= 0 && l.loaded[match].Count == l.read.Count && err != nil
	switch {
	case doubt != "" && !l.AsNew && !isWhollyLoaded:
		return 0, problem.Errorf("%v does not begin with what producer %q has already appended %s", f, l.Name, doubt).
			Fix("Give it the same input and flags, or use --as-new to load all of it as another file")
	case match < 0 && len(candidates) > 0 && !l.AsNew:
		l.Note(fmt.Sprintf("warning: %v has the first record of a file that was loaded before, but differs later, so all of it is loaded", f))
	}
	return match, nil
}

// goBackTo reads the file again up to a number of transactions, if more than those have been read.
func (l *namedLoad) goBackTo(f inputFile, count uint64) error {
	if l.read.Count == count {
		return nil
	}
	if f.isStream || f.path == standardInput {
		return problem.Errorf("%v begins like a file that producer %q has loaded, but differs later, and cannot be read again", f, l.Name).
			Fix("Load it from a file")
	}
	l.Input.Done.Store(l.doneBefore)
	again, err := l.open(f, nil)
	if err != nil {
		return err
	}
	l.source.close()
	l.source, l.read = again, loadedFile{Path: l.read.Path}
	for err == nil && l.read.Count < count {
		_, err = l.next()
	}
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%v has changed while it was read", f)
	}
	return err
}

// skipEarlier reads what a checkpoint of the first version covers of the file, and remembers that as a loaded file.
func (l *namedLoad) skipEarlier() error {
	for e := l.earlier; l.earlier != nil; {
		t, err := l.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		fmt.Fprintf(e.hash, "%d:%s", len(t.Bytes()), t.Bytes())
		e.count++
		if e.count == e.Number {
			if !bytes.Equal(e.hash.Sum([]byte{wholeInputVersion}), e.Checkpoint) {
				return l.errOtherInput()
			}
			l.earlier = nil
		}
	}
	if l.read.Count > 0 {
		l.loaded = append(l.loaded, l.read)
	}
	return nil
}

func (l *namedLoad) errOtherInput() error {
	return problem.Errorf("the input does not begin with what producer %q has already appended, which is %d lines", l.Name, l.earlier.Number).
		Fix("Give it the same input and flags, with any new files after that, or use another --producer")
}
