package bucket

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestFolder(t *testing.T) {
	dir := t.TempDir()
	contract(t, func(_ *testing.T, place string) Bucket { return Folder(filepath.Join(dir, place)) })
}

func TestTidyDeletesOnlyOldParts(t *testing.T) {
	folder, old := Folder(t.TempDir()), time.Now().Add(-2*time.Hour)
	for _, name := range []string{partPrefix + "new", partPrefix + "old", "old"} {
		must(t, folder.Create(t.Context(), "log/"+name, nil))
		if strings.HasSuffix(name, "old") {
			must(t, os.Chtimes(folder.path("log/"+name), old, old))
		}
	}
	must(t, folder.Tidy(t.Context(), "log"))
	wantNames(t, folder, "log", "", "", partPrefix+"new", "old")
}
