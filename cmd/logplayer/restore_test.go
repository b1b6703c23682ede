package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestRestoreNoticesAnotherUsersFolder(t *testing.T) {
	dir, me := t.TempDir(), os.Geteuid()
	owner, other := otherOwner(dir, me+1)
	check.Equal(t, owner, me)
	check.Equal(t, other, true)
	_, other = otherOwner(dir, me)
	check.Equal(t, other, false)
	_, other = otherOwner(filepath.Join(dir, "yet/to/be"), me+1)
	check.Equal(t, other, me != 0)
}
