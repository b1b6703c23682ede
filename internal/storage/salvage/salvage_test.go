package salvage_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/logplayer/logplayer/internal/storage/disk"
	"github.com/logplayer/logplayer/internal/storage/salvage"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

const entries = 40

func open(dir string) *wal.Log { return check.Must(wal.Open(wal.Options{Dir: dir, MaxBytes: 8 << 10})) }

// soundLog returns the files of a log with three segments.
func soundLog(t *testing.T) map[string][]byte {
	dir := t.TempDir()
	log := open(dir)
	for _, value := range spantest.Count(0, entries) {
		transaction := check.Must(span.NewTransaction(span.Put("t", nil, []byte(value))))
		check.OK(t, log.Sync(check.Must(log.Append([]span.Transaction{transaction}, nil))))
	}
	check.OK(t, log.Close())
	files := readFiles(dir)
	check.Equal(t, len(files), 4)
	return files
}

func readFiles(dir string) map[string][]byte {
	files := map[string][]byte{}
	for _, entry := range check.Must(os.ReadDir(dir)) {
		if !entry.IsDir() {
			files[entry.Name()] = check.Must(os.ReadFile(filepath.Join(dir, entry.Name())))
		}
	}
	return files
}

func inspect(t *testing.T, files map[string][]byte, then func(dir string, r *salvage.Report)) string {
	dir := t.TempDir()
	for name, content := range files {
		check.OK(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	folder := check.Must(disk.Lock(dir))
	defer folder.Close()
	report := check.Must(salvage.Check(t.Context(), folder, func(_, _ uint64) {}))
	check.Equal(t, readFiles(dir), files)
	then(dir, report)
	return dir
}

func TestSoundLogAndTornTailAreNoDamage(t *testing.T) {
	files := soundLog(t)
	for _, torn := range []string{"", "torn"} {
		files["000000000003.wal"] = append(files["000000000003.wal"], torn...)
		inspect(t, files, func(_ string, r *salvage.Report) {
			check.Equal(t, fmt.Sprint(r.Damage, r.Base, r.End, r.Torn), fmt.Sprint("[] 0 40 ", len(torn)))
		})
	}
}

func TestAnyDamageIsNamedAndARepairKeepsWhatItSays(t *testing.T) {
	sound := soundLog(t)
	for name, content := range sound {
		damages := [][]byte{nil}
		for offset := 6; offset < len(content); offset += 37 {
			flipped := slices.Clone(content)
			flipped[offset] ^= 4
			damages = append(damages, flipped, content[:offset])
		}
		for _, damaged := range damages {
			files := maps.Clone(sound)
			files[name] = damaged
			if damaged == nil {
				delete(files, name)
			}
			checkRepair(t, files, name)
		}
	}
}

func checkRepair(t *testing.T, files map[string][]byte, damaged string) {
	var report *salvage.Report
	dir := inspect(t, files, func(dir string, r *salvage.Report) {
		report = r
		check.Equal(t, len(r.Damage), 1)
		check.Equal(t, filepath.Base(r.Damage[0].Path), damaged)
		check.Equal(t, []bool{r.LosesStart, r.LosesEnd}, []bool{r.Base > 0, r.End < entries})
		check.Equal(t, r.LosesEnd, damaged == "000000000003.wal")
		check.Equal(t, r.LosesStart, damaged < "000000000003.wal")
		copies, left := readFiles(check.Must(r.Repair())), readFiles(dir)
		for name, content := range files {
			if !bytes.Equal(left[name], content) && !bytes.Equal(copies[name], content) {
				t.Fatalf("%s is gone", name)
			}
		}
	})
	log := open(dir)
	defer log.Close()
	cursor := log.Read(log.Info().Base)
	defer cursor.Close()
	var values []string
	for {
		s, err := cursor.Next(math.MaxUint64)
		if errors.Is(err, io.EOF) {
			break
		}
		check.OK(t, err)
		values = append(values, spantest.Values(s)...)
	}
	check.Equal(t, values, spantest.Count(report.Base, report.End))
}
