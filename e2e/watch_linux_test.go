//go:build e2e

package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

// watchThroughARestart runs `status --watch` into out. The function waits until it reads that the
// daemon is there, or that it is away.
func watchThroughARestart(t *testing.T, out *os.File, await func(away bool), args ...string) {
	c := startCluster(t, 4)
	watch := c.command(append([]string{"status", "--watch", "--interval", "100ms"}, args...)...)
	watch.Stdout = out
	check.OK(t, watch.Start())
	defer func() { _ = watch.Process.Kill() }()
	await(false)
	c.Daemon.Kill()
	await(true)
	check.OK(t, c.Daemon.Start(t.Context()))
	await(false)
	check.OK(t, watch.Process.Signal(os.Interrupt))
	check.OK(t, watch.Wait())
}

func TestWatchIntoAPipe(t *testing.T) {
	r, w, err := os.Pipe()
	check.OK(t, err)
	defer r.Close()
	defer w.Close()
	check.OK(t, r.SetDeadline(time.Now().Add(2*time.Minute)))
	lines := bufio.NewReader(r)
	watchThroughARestart(t, w, func(away bool) {
		for {
			var status struct {
				Error   string
				Targets []any
			}
			check.OK(t, json.Unmarshal(check.Must(lines.ReadBytes('\n')), &status))
			check.Equal(t, status.Targets == nil, status.Error != "")
			if away == (status.Error != "") {
				return
			}
		}
	}, "--json")
}

func TestWatchOnATerminal(t *testing.T) {
	const height = 8
	master := check.Must(os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0))
	defer master.Close()
	var number int
	check.OK(t, check.Must(master.SyscallConn()).Control(func(fd uintptr) {
		check.OK(t, unix.IoctlSetPointerInt(int(fd), unix.TIOCSPTLCK, 0))
		check.OK(t, unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: height, Col: 100}))
		number = check.Must(unix.IoctlGetInt(int(fd), unix.TIOCGPTN))
	}))
	terminal := check.Must(os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0))
	defer terminal.Close()
	check.OK(t, master.SetDeadline(time.Now().Add(2*time.Minute)))
	output := bufio.NewReader(master)
	watchThroughARestart(t, terminal, func(away bool) {
		for {
			var frame string
			for !strings.HasSuffix(frame, "\x1b[J") {
				frame += check.Must(output.ReadString('J'))
			}
			check.Contains(t, frame, "\x1b[H")
			check.Equal(t, strings.Count(frame, "\n") < height, true)
			if away == strings.Contains(frame, "cannot reach the daemon") {
				check.Equal(t, strings.Contains(frame, "more lines"), !away)
				return
			}
		}
	})
}
