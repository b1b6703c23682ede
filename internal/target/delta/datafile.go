package delta

import (
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/logplayer/logplayer/internal/driver/bucket"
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

// create stores a file, and fills in the path, size and time of its action.
func (staged *stagedFiles) create(ctx context.Context, a *add, layout string, data []byte) error {
	a.Path = fmt.Sprintf("%s%s-%d-%s-%s.parquet", filePrefix, staged.owner, staged.version, layout, rand.Text())
	a.Size, a.ModificationTime = int64(len(data)), time.Now().UnixMilli()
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
