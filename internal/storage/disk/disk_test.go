package disk

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestCloseUnlocksWhileAChildHasTheDescriptor(t *testing.T) {
	path := t.TempDir()
	first := check.Must(Lock(path))
	inherited := check.Must(unix.Dup(int(first.(folder).dir.Fd())))
	defer unix.Close(inherited)
	_, err := Lock(path)
	check.Error(t, err, ErrLocked.Error())

	check.OK(t, first.Close())
	second, err := Lock(path)
	check.OK(t, err)
	check.OK(t, second.Close())
}
