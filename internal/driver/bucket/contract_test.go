package bucket

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

// oddName has what URLs and listings must escape.
const oddName = "a b%20c+d#e?f&g=é世"

// contract checks what the comments of Bucket promise. A place is empty until a test writes to it.
func contract(t *testing.T, open func(t *testing.T, place string) Bucket) {
	t.Run("one file", func(t *testing.T) { oneFile(t, open(t, "one"), "log/file") })
	t.Run("odd characters", func(t *testing.T) {
		oneFile(t, open(t, oddName+"/"+oddName), oddName+"/"+oddName)
		listing(t, open(t, oddName))
	})
	t.Run("sizes", func(t *testing.T) { sizes(t, open(t, "sizes")) })
	t.Run("ranges, under a folder", func(t *testing.T) { ranges(t, Under(open(t, "ranges"), "a/b")) })
	t.Run("listing", func(t *testing.T) {
		must(t, open(t, "list-neighbour").Create(t.Context(), "x", nil))
		listing(t, open(t, "list"))
	})
	t.Run("long listing", func(t *testing.T) { longListing(t, open(t, "long")) })
	t.Run("race", func(t *testing.T) { race(t, open(t, "race"), open(t, "race")) })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func ranges(t *testing.T, b Bucket) {
	oneFile(t, b, "log/file")
	must(t, b.Create(t.Context(), "digits", []byte("0123456789")))
	for want, offset := range map[string]int64{"0": 0, "345": 3, "89": 8, "": 5} {
		if got, err := b.GetRange(t.Context(), "digits", offset, int64(len(want))); err != nil || string(got) != want {
			t.Errorf("from %d on it has %q, and not %q: %v", offset, got, want, err)
		}
	}
	_, past := b.GetRange(t.Context(), "digits", 8, 3)
	_, absent := b.GetRange(t.Context(), "absent", 0, 1)
	if past == nil || !errors.Is(absent, fs.ErrNotExist) {
		t.Errorf("a range past the end gives %v, and one of no file %v", past, absent)
	}
}

func wantData(t *testing.T, b Bucket, name string, want []byte) File {
	t.Helper()
	got, err := b.Get(t.Context(), name)
	must(t, err)
	file, err := b.Stat(t.Context(), name)
	must(t, err)
	if !bytes.Equal(got, want) || file.Size != int64(len(want)) || file.Name != filepath.Base(name) || time.Since(file.Modified).Abs() > time.Minute {
		t.Fatalf("%s is %+v and holds %.20q, want %d bytes: %.20q", name, file, got, len(want), want)
	}
	return file
}

func wantMissing(t *testing.T, b Bucket, name string) {
	t.Helper()
	_, getErr := b.Get(t.Context(), name)
	_, statErr := b.Stat(t.Context(), name)
	if !errors.Is(getErr, fs.ErrNotExist) || !errors.Is(statErr, fs.ErrNotExist) {
		t.Fatalf("%s should be missing. Get: %v. Stat: %v", name, getErr, statErr)
	}
}

func wantNames(t *testing.T, b Bucket, folder, prefix, after string, want ...string) {
	t.Helper()
	files, err := b.List(t.Context(), folder, prefix, after)
	must(t, err)
	var got []string
	for _, file := range files {
		got = append(got, file.Name)
	}
	if !slices.Equal(got, want) {
		t.Errorf("List(%q, %q, %q) has %d names, want %d: %.200s", folder, prefix, after, len(got), len(want), fmt.Sprint(got))
	}
}

func oneFile(t *testing.T, b Bucket, name string) {
	ctx, folder := t.Context(), filepath.Dir(name)
	wantMissing(t, b, name)
	must(t, b.Delete(ctx, name))
	must(t, b.Create(ctx, name, []byte("first")))
	first := wantData(t, b, name, []byte("first"))

	if err := b.Create(ctx, name, []byte("second")); !errors.Is(err, fs.ErrExist) {
		t.Fatalf("a second Create: %v", err)
	}
	must(t, errors.Join(b.Sync(ctx, folder), b.RemoveTempFiles(ctx, folder)))
	if again := wantData(t, b, name, []byte("first")); again != first {
		t.Fatalf("%+v became %+v", first, again)
	}
	if files, err := b.List(ctx, folder, "", ""); err != nil || !slices.Equal(files, []File{first}) {
		t.Fatalf("List gives %+v, %v, want only %+v", files, err, first)
	}

	must(t, b.Replace(ctx, name, []byte("replaced")))
	if wantData(t, b, name, []byte("replaced")) == first {
		t.Fatal("a file equals the one that it replaced")
	}
	must(t, b.Delete(ctx, name))
	wantMissing(t, b, name)
	must(t, b.Create(ctx, name, []byte("anew")))
	wantData(t, b, name, []byte("anew"))
}

func sizes(t *testing.T, b Bucket) {
	for _, size := range []int{0, 1, 20 << 20} { // the last is one that S3 clients like to send in parts
		name, data := fmt.Sprint(size), make([]byte, size)
		rand.Read(data)
		must(t, b.Create(t.Context(), name, data))
		if err := b.Create(t.Context(), name, make([]byte, size)); !errors.Is(err, fs.ErrExist) {
			t.Fatalf("a second Create of %d bytes: %v", size, err)
		}
		wantData(t, b, name, data)
	}
}

func listing(t *testing.T, b Bucket) {
	wantNames(t, b, "", "", "")
	for _, name := range []string{"top", "a/b/y2", "a/b/x1", "a/b/y1", "a/b/y1.z", "a/b/z", "a/b/y3/deeper", "a/bb/y4", "a/b0"} {
		must(t, b.Create(t.Context(), name, []byte(name)))
	}
	wantNames(t, b, "", "", "", "top")
	wantNames(t, b, "a", "", "", "b0")
	wantNames(t, b, "a/b", "", "", "x1", "y1", "y1.z", "y2", "z")
	wantNames(t, b, "a/b", "y", "", "y1", "y1.z", "y2")
	wantNames(t, b, "a/b", "y", "a", "y1", "y1.z", "y2")
	wantNames(t, b, "a/b", "y", "y1", "y1.z", "y2")
	wantNames(t, b, "a/b", "", "y", "y1", "y1.z", "y2", "z")
	wantNames(t, b, "a/b", "", "z")
	wantNames(t, b, "missing", "", "")
}

// longListing has more names than a page of S3's.
func longListing(t *testing.T, b Bucket) {
	var group errgroup.Group
	group.SetLimit(16)
	names := make([]string, 1100)
	for i := range names {
		names[i] = fmt.Sprintf("%020d.json", i)
		group.Go(func() error { return b.Create(t.Context(), "log/"+names[i], nil) })
	}
	must(t, group.Wait())
	wantNames(t, b, "log", "", "", names...)
	wantNames(t, b, "log", "0", names[49], names[50:]...)
}

// race runs its races all at once, since SeaweedFS has a loser wait a second for each try at its lock.
func race(t *testing.T, buckets ...Bucket) {
	data := func(writer int) []byte { return bytes.Repeat([]byte{byte(writer)}, 10_000) }
	var errs [20][8]error
	var writers sync.WaitGroup
	for name := range errs {
		start := make(chan struct{})
		for i := range errs[name] {
			writers.Go(func() {
				<-start
				errs[name][i] = buckets[i%len(buckets)].Create(t.Context(), fmt.Sprint(name), data(i))
			})
		}
		close(start)
	}
	writers.Wait()
	for name := range errs {
		var winners []int
		for i, err := range errs[name] {
			if err == nil {
				winners = append(winners, i)
			} else if !errors.Is(err, fs.ErrExist) {
				t.Fatal(err)
			}
		}
		if len(winners) != 1 {
			t.Fatalf("the winners of name %d are %v", name, winners)
		}
		wantData(t, buckets[0], fmt.Sprint(name), data(winners[0]))
	}
	wantNames(t, buckets[0], "", ".", "")
}
