package delta

import (
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/google/uuid"

	"github.com/logplayer/logplayer/internal/driver/bucket"
	"github.com/logplayer/logplayer/internal/row/deletion"
	"github.com/logplayer/logplayer/internal/row/parquetfile"
)

// A data file is named logplayer-OWNER-VERSION-LAYOUT-RANDOM.parquet.
//
// OWNER is a hash of the table's id and the writer's fence, which is a txn action that holds the version of
// that writer's last commit. VERSION is the table's next version when the writer began. A writer commits a
// file only while its fence is below that version. So if a file is not in the table and its fence has reached
// its version, it will never be committed, however long its writer has been paused. Orphaned files can
// therefore be found without trusting a clock.
//
// Files with one layout have the same columns, and may be merged.
const filePrefix = "logplayer-"

var fileName = regexp.MustCompile(`^` + filePrefix + `([0-9a-f]{16})-(\d+)-([0-9a-f]{16})-\w+\.parquet$`)

// foreignLayout is that of another engine's file after a rewrite. It may still have anybody's rows, in any form.
const foreignLayout = "0000000000000000"

// latestLayout is that of every file in a table of present rows. Those are merged by their rows, whatever their columns.
const latestLayout = "1111111111111111"

// A file of deletion vectors, and the list of a copy's files, are committed only in the version that they were written for,
// which is in their names. The first has it in a UUID, after a mark that tells it from other engines' files.
const uuidMark = "6c6f6770-6c61" // "logpla" in ASCII

var (
	vectorsName = regexp.MustCompile(`^` + deletion.FilePrefix + uuidMark + `-([0-9a-f]{4})-([0-9a-f]{4})-([0-9a-f]{2})[0-9a-f]{10}\.bin$`)
	listName    = regexp.MustCompile(`^` + filePrefix + `copy-([0-9a-f]{10})[0-9a-f]{6}\.json$`)
)

func newVectorsFile(version int64) *deletion.File {
	digits := fmt.Sprintf("%s%010x%010x", strings.ReplaceAll(uuidMark, "-", ""), version, mathrand.Int64N(1<<40))
	return deletion.NewFile(uuid.MustParse(digits))
}

func newCopyID(version int64) int64 { return version<<24 | (1 + mathrand.Int64N(1<<24-1)) }

func copyName(id int64) string { return fmt.Sprintf("%scopy-%016x.json", filePrefix, id) }

// versionAimedAt returns the version that such a file was written for.
func versionAimedAt(name string) (version int64, ours bool) {
	match := vectorsName.FindStringSubmatch(name)
	if match == nil {
		match = listName.FindStringSubmatch(name)
	}
	if match == nil {
		return 0, false
	}
	version, err := strconv.ParseInt(strings.Join(match[1:], ""), 16, 64)
	return version, err == nil
}

type parsedName struct {
	owner, layout string
	version       int64
}

func parseName(name string) (parsed parsedName, ours bool) {
	match := fileName.FindStringSubmatch(name)
	if match == nil {
		return parsed, false
	}
	version, err := strconv.ParseInt(match[2], 10, 64)
	return parsedName{match[1], match[3], version}, err == nil
}

// parseOwnName is parseName for the files whose rows LogPlayer has encoded.
func parseOwnName(name string) (parsed parsedName, ours bool) {
	parsed, ours = parseName(name)
	return parsed, ours && parsed.layout != foreignLayout
}

func hash(text string) string { return fmt.Sprintf("%016x", xxhash.Sum64String(text)) }

// ownerID leaves out the table's id for version 0, because writers that race to create the table each pick their
// own id.
func (s *snapshot) ownerID(fence string, version int64) string {
	if version == 0 {
		return hash(fence)
	}
	return hash(s.definition.ID + fence)
}

// stagedFiles are the data files that one attempt at a commit has written.
type stagedFiles struct {
	bucket       bucket.Bucket
	fence, owner string
	version      int64
	base         *definition // as the writer found it; nil if there was no table

	addsMu sync.Mutex
	adds   []*add
}

func (t *table) beginStaging(fence string) *stagedFiles {
	return &stagedFiles{bucket: t.bucket, fence: fence, owner: t.ownerID(fence, t.version+1), version: t.version + 1, base: t.definition}
}

// canCommit reports whether the files may still be committed.
func (staged *stagedFiles) canCommit(s *snapshot) bool {
	return s.txnVersion(staged.fence, -1) < staged.version && s.definition == staged.base
}

func (staged *stagedFiles) write(ctx context.Context, f parquetfile.File, layout string, values partition, dataChange bool) error {
	return staged.create(ctx, &add{PartitionValues: values, DataChange: dataChange, Stats: statistics(f)}, layout, f.Data)
}

// create names a file and stores it.
func (staged *stagedFiles) create(ctx context.Context, a *add, layout string, data []byte) error {
	staged.name(a, layout, data)
	return staged.store(ctx, a, data)
}

// name fills in the path, size and time of a file's action.
func (staged *stagedFiles) name(a *add, layout string, data []byte) {
	a.Path = fmt.Sprintf("%s%s-%d-%s-%s.parquet", filePrefix, staged.owner, staged.version, layout, rand.Text())
	a.Size, a.ModificationTime = int64(len(data)), time.Now().UnixMilli()
}

func (staged *stagedFiles) store(ctx context.Context, a *add, data []byte) error {
	staged.addsMu.Lock()
	staged.adds = append(staged.adds, a)
	staged.addsMu.Unlock()
	return staged.bucket.Create(ctx, a.Path, data)
}

// withdraw deletes one file that no commit has been tried with. No other may be written meanwhile.
func (staged *stagedFiles) withdraw(ctx context.Context, a *add) {
	staged.adds = slices.DeleteFunc(staged.adds, func(other *add) bool { return other == a })
	_ = staged.bucket.Delete(ctx, a.Path) // deleteOrphans removes it if it is left
}

func (staged *stagedFiles) actions() (actions []action) {
	for _, a := range staged.adds {
		actions = append(actions, action{Add: a})
	}
	return actions
}

// discard deletes the files. The caller must know that no commit has them, and that none under way does.
func (staged *stagedFiles) discard(ctx context.Context) {
	for _, a := range staged.adds {
		_ = staged.bucket.Delete(ctx, a.Path) // deleteOrphans removes any that are left
	}
}
