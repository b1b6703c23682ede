package delta

import (
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/logplayer/logplayer/internal/driver/bucket"
	"github.com/logplayer/logplayer/internal/row/parquetfile"
)

// A data file is named logplayer-OWNER-VERSION-LAYOUT-RANDOM.parquet.
//
// The owner stands for the table and a fence, and the version is the table's next when the writer
// began. A writer commits a file only while its fence is below that version. So a file that the table
// does not have, and whose fence has reached its version, will never be committed, however long its
// writer has been frozen. That is how orphans are told with no clock.
//
// Files with one layout have the same columns, and may be merged.
const filePrefix = "logplayer-"

var fileName = regexp.MustCompile(`^` + filePrefix + `([0-9a-f]{16})-(\d+)-([0-9a-f]{16})-\w+\.parquet$`)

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

func hash(text string) string { return fmt.Sprintf("%016x", xxhash.Sum64String(text)) }

// ownerOf leaves out the table's id for version 0, when rival writers have each drawn their own.
func (s *snapshot) ownerOf(fence string, version int64) string {
	if version == 0 {
		return hash(fence)
	}
	return hash(s.definition.ID + fence)
}

// A claim is the files that one try at a commit has written.
type claim struct {
	bucket       bucket.Bucket
	fence, owner string
	version      int64
	base         *definition // as the writer found it; nil if there was no table

	adding sync.Mutex
	adds   []*add
}

func (t *table) claim(fence string) *claim {
	return &claim{bucket: t.bucket, fence: fence, owner: t.ownerOf(fence, t.version+1), version: t.version + 1, base: t.definition}
}

// holds tells whether the files may still be committed.
func (c *claim) holds(s *snapshot) bool {
	return s.number(c.fence, -1) < c.version && s.definition == c.base
}

func (c *claim) write(ctx context.Context, f parquetfile.File, layout string, values partition, dataChange bool) error {
	a := &add{
		Path:            fmt.Sprintf("%s%s-%d-%s-%s.parquet", filePrefix, c.owner, c.version, layout, rand.Text()),
		PartitionValues: values, Size: int64(len(f.Data)), ModificationTime: time.Now().UnixMilli(), DataChange: dataChange, Stats: statistics(f),
	}
	c.adding.Lock()
	c.adds = append(c.adds, a)
	c.adding.Unlock()
	return c.bucket.Create(ctx, a.Path, f.Data)
}

func (c *claim) actions() (actions []action) {
	for _, a := range c.adds {
		actions = append(actions, action{Add: a})
	}
	return actions
}

// withdraw deletes files that are in no commit, and for which none is under way.
func (c *claim) withdraw(ctx context.Context) {
	for _, a := range c.adds {
		_ = c.bucket.Delete(ctx, a.Path) // a sweep will get what this does not
	}
}
