package disk_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/logplayer/logplayer/internal/storage/disk"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

// Each write goes over zeros that another descriptor has just read into the cache, and must be seen there at once.
func TestUncachedWritesMixWithOthers(t *testing.T) {
	folder := check.Must(disk.Lock(t.TempDir()))
	defer folder.Close()
	file := check.Must(folder.Create("f"))
	defer file.Close()
	source := rand.NewChaCha8([32]byte{})
	var w disk.UncachedWriter
	var want []byte
	for i, size := range []int{disk.Page, 0, 1, disk.Page - 2, 3 * disk.Page, 1, 2 << 20, 7, 5<<20 + 9, 100, 300 << 10} {
		b, offset := make([]byte, size), int64(len(want))
		if i%3 == 0 {
			check.OK(t, disk.Write(file, b, offset))
			check.Must(os.ReadFile(folder.Path("f")))
		}
		check.Must(source.Read(b))
		check.OK(t, w.Write(file, [][]byte{b[:size/3], nil, b[size/3:]}, offset))
		want = append(want, b...)
		if size == 7 {
			check.OK(t, disk.Write(file, []byte("cached"), int64(len(want))))
			want = append(want, "cached"...)
		}
		check.Equal(t, bytes.Equal(check.Must(os.ReadFile(folder.Path("f"))), want), true)
	}
}

// The kernel refuses a direct write from such memory, as it does on a file system that takes none.
func TestAWriteThatCannotBeDirectGoesThroughTheCache(t *testing.T) {
	folder := check.Must(disk.Lock(t.TempDir()))
	defer folder.Close()
	file := check.Must(folder.Create("f"))
	defer file.Close()
	b := bytes.Repeat([]byte("abc"), 1<<20)[1:]
	check.OK(t, file.WriteUncachedAt(b, 0))
	check.Equal(t, bytes.Equal(check.Must(os.ReadFile(folder.Path("f"))), b), true)
}

func TestWriteOnceAtEachSize(t *testing.T) {
	for _, size := range []int{0, 100, 2<<20 - 1, 2 << 20, 2<<20 + 1, 5<<20 + disk.Page} {
		content := make([]byte, size)
		check.Must(rand.NewChaCha8([32]byte{}).Read(content))
		file := check.Must(os.CreateTemp(t.TempDir(), ""))
		check.OK(t, disk.WriteOnce(file, content))
		check.OK(t, file.Close())
		check.Equal(t, bytes.Equal(check.Must(os.ReadFile(file.Name())), content), true)
	}
}
