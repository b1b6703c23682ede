package files

import (
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/cespare/xxhash/v2"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/span"
)

// docs/log-format.md describes both versions of the checkpoint.
const (
	wholeInputVersion = 1
	perFileVersion    = 2

	// MaxFiles is how many files a producer remembers. It refuses more, since to forget one would be to load it again.
	MaxFiles = 2000
	// maxGroup is how many transactions share a checkpoint. With MaxFiles, it keeps that within limit.Checkpoint.
	maxGroup = 2000
)

// A loadedFile is what a producer remembers of a file. It is known by its transactions, so it does not matter what it is
// called or compressed with, or how its lines end.
type loadedFile struct {
	// Path and First are the low bits of the hashes of its absolute path and of its first transaction. Path may have
	// the bit outgrown too.
	Path, First uint32
	// Count is how many of its transactions are in the log, and Hash is that of the last.
	Count, Hash uint64
}

// outgrown marks a file from which a longer one has gone on under another path. It may still be there, as with cumulative
// exports, or may have left its path to a new file, as in a rotation.
const outgrown = 1 << 31

func hashPath(path string) uint32 {
	if absolute, err := filepath.Abs(path); err == nil && path != standardInput {
		path = absolute
	}
	return uint32(xxhash.Sum64String(path)) &^ outgrown
}

// add counts a transaction. Its hash is seeded with that of the one before, so it stands for them all.
func (f *loadedFile) add(t span.Transaction) {
	var digest xxhash.Digest
	digest.ResetWithSeed(f.Hash)
	_, _ = digest.Write(t.Bytes())
	f.Count, f.Hash = f.Count+1, digest.Sum64()
	if f.Count == 1 {
		f.First = uint32(f.Hash)
	}
}

type checkpointHeader struct {
	Version uint8
	// Number is the producer's, before the group.
	Number uint64
	Files  uint16
}

// encodeCheckpoint returns the checkpoint for the first transaction of a group from the last of the files, whose count is
// that before the group. A list of files with every transaction would be slow, but the log may stop after any of them,
// so the checkpoint has the hash of each.
func encodeCheckpoint(number uint64, files []loadedFile, hashes []uint64) (b []byte) {
	for _, part := range []any{checkpointHeader{perFileVersion, number, uint16(len(files))}, files, hashes} {
		b, _ = binary.Append(b, binary.BigEndian, part) // all have fixed sizes
	}
	return b
}

var errForeignCheckpoint = errors.New("its checkpoint is not one that this version of logplayer append writes")

// decodeCheckpoint returns the files as of the last transaction that the log has.
func decodeCheckpoint(at client.Progress) ([]loadedFile, error) {
	var header checkpointHeader
	n, err := binary.Decode(at.Checkpoint, binary.BigEndian, &header)
	if err != nil || header.Version != perFileVersion || header.Files == 0 {
		return nil, errForeignCheckpoint
	}
	files, rest := make([]loadedFile, header.Files), at.Checkpoint[n:]
	n, err = binary.Decode(rest, binary.BigEndian, files)
	if err != nil {
		return nil, errForeignCheckpoint
	}
	hashes, appended := rest[n:], at.Number-header.Number
	if appended == 0 || appended > uint64(len(hashes)/8) {
		return nil, fmt.Errorf("its checkpoint does not account for transaction %d", at.Number)
	}
	last := &files[len(files)-1]
	last.Count, last.Hash = last.Count+appended, binary.BigEndian.Uint64(hashes[8*(appended-1):])
	return files, nil
}
