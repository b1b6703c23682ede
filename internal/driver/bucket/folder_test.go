package bucket

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestFolder(t *testing.T) {
	dir := t.TempDir()
	contract(t, func(_ *testing.T, place string) Bucket { return Folder(filepath.Join(dir, place)) })
}

func TestTidyDeletesOnlyOldParts(t *testing.T) {
	folder, old := Folder(t.TempDir()), time.Now().Add(-2*time.Hour)
	for _, name := range []string{tempPrefix + "new", tempPrefix + "old", "old"} {
		must(t, folder.Create(t.Context(), "log/"+name, nil))
		if strings.HasSuffix(name, "old") {
			must(t, os.Chtimes(folder.path("log/"+name), old, old))
		}
	}
	must(t, folder.RemoveTempFiles(t.Context(), "log"))
	wantNames(t, folder, "log", "", "", tempPrefix+"new", "old")
}

func TestAFolderFollowsTheUmask(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0))
	for _, mask := range []fs.FileMode{0o022, 0o007, 0o077} {
		syscall.Umask(int(mask))
		dir := t.TempDir()
		must(t, Folder(filepath.Join(dir, "lake", "table")).Create(t.Context(), "log/file", nil))
		for name, open := range map[string]fs.FileMode{"lake": 0o777, "lake/table": 0o777, "lake/table/log": 0o777, "lake/table/log/file": 0o666} {
			info, err := os.Stat(filepath.Join(dir, name))
			must(t, err)
			if got := info.Mode().Perm(); got != open&^mask {
				t.Errorf("with the umask %03o, %s has the mode %o", mask, name, got)
			}
		}
	}
}
