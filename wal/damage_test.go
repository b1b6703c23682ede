package wal_test

import (
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

// closedLog returns the files of a log with three segments.
func closedLog(t *testing.T) (*rig, map[string][]byte) {
	r := newRig(t, 1).open().groups(10, 2)
	check.OK(t, r.Close())
	files := r.disk.Files()
	check.Equal(t, len(files), 4)
	return r, files
}

// readDamaged opens and reads the log with one file changed, or removed if content is nil. Opening
// reads no old segment, so damage there shows when it is read.
func (r *rig) readDamaged(files map[string][]byte, name string, content []byte) ([]string, error) {
	files = maps.Clone(files)
	files[name] = content
	if content == nil {
		delete(files, name)
	}
	r.disk.Restore(files)
	if err := r.tryOpen(); err != nil {
		check.Equal(r.t, r.disk.Files(), files) // a refusal changes nothing
		return nil, err
	}
	return read(r.Log, r.Info().Base, math.MaxUint64)
}

func TestEveryFlippedByteIsNamedOrHarmless(t *testing.T) {
	r, files := closedLog(t)
	refused, size := 0, 0
	for name, content := range files {
		size += len(content)
		for offset := range content {
			flipped := slices.Clone(content)
			flipped[offset] ^= 1 << (offset % 8)
			got, err := r.readDamaged(files, name, flipped)
			if err == nil {
				check.Equal(t, got, values(0, 20)) // an old segment's summary is never used again
				continue
			}
			check.Error(t, err, name, "offset")
			refused++
		}
	}
	if refused < size*9/10 {
		t.Fatalf("only %d of %d flips were refused", refused, size)
	}
}

func TestEveryShortenedOrMissingFileIsRefusedOnOpening(t *testing.T) {
	r, files := closedLog(t)
	for name, content := range files {
		_, err := r.readDamaged(files, name, nil)
		check.Error(t, err, name, "missing")
		for size := range content {
			_, err := r.readDamaged(files, name, content[:size])
			check.Error(t, err, name, "offset")
			check.Equal(t, r.Log, nil)
		}
	}
}

func TestDamageBeforeALaterGroupIsRefusedWithoutAMarkInTheHead(t *testing.T) {
	r := newRig(t, 1).open().groups(3, 1)
	files := r.disk.Files() // as a crash leaves them
	const name = "000000000001.wal"
	flipped := slices.Clone(files[name])
	flipped[150] ^= 1
	_, err := r.readDamaged(files, name, flipped)
	check.Error(t, err, name, "offset 76", "checksum")
}

func TestMarkTurnsDamageInTheLastGroupIntoAnError(t *testing.T) {
	const name = "000000000001.wal"
	for _, marked := range []bool{false, true} {
		r := newRig(t, 1).open().groups(1, 1)
		if marked {
			check.OK(t, r.Mark())
		}
		files := r.disk.Files()
		flipped := slices.Clone(files[name])
		flipped[150] ^= 1
		_, err := r.readDamaged(files, name, flipped)
		check.Equal(t, err != nil, marked)
	}
}

func TestSegmentOfAnotherLogIsRefused(t *testing.T) {
	r, files := closedLog(t)
	other := newRig(t, 2).open().groups(10, 2).disk.Files()
	for _, name := range []string{"000000000001.wal", "000000000003.wal"} {
		_, err := r.readDamaged(files, name, other[name])
		check.Error(t, err, name, "not segment")
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	r, files := closedLog(t)
	head := slices.Clone(files["head"])
	head[6] = 2
	head[len(head)-1]++ // its checksum would differ too
	_, err := r.readDamaged(files, "head", head)
	check.Error(t, err, "format 2", "reads format 1")
}
