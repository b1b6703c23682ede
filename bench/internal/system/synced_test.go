package system

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestUnsyncedFindsAWriteUntilItIsSynced(t *testing.T) {
	dir := t.TempDir()
	s := Session{Dir: dir, LogFiles: []string{filepath.Join(dir, "*.log")}}
	file, err := os.Create(filepath.Join(dir, "1.log"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if _, err := file.WriteString("entry"); err != nil {
		t.Fatal(err)
	}
	path, err := s.Unsynced()
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip(err)
	}
	if path != file.Name() || err != nil {
		t.Fatalf("before the sync: %q, %v", path, err)
	}
	if err := file.Sync(); err != nil {
		t.Fatal(err)
	}
	if path, err := s.Unsynced(); path != "" || err != nil {
		t.Fatalf("after the sync: %q, %v", path, err)
	}
}
