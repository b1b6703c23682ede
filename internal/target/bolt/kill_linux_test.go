package bolt_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"github.com/logplayer/logplayer/internal/target/bolt"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/span"
)

const victimFolder = "BOLT_TEST_VICTIM_FOLDER"

// The victim runs during init, which keeps it on the one thread that its parent traces.
func init() {
	dir := os.Getenv(victimFolder)
	if dir == "" {
		return
	}
	_ = syscall.Tgkill(os.Getpid(), syscall.Gettid(), syscall.SIGUSR1) // from here on, count
	if err := transfer(check.Must(bolt.Open(dir))); err != nil {
		panic(err)
	}
	syscall.Exit(0)
}

// transfer applies one entry, unless the store has it.
func transfer(store *bolt.Store) error {
	s := spantest.Of(0, []span.Mutation{add("a", -5), span.Put("pad", []byte("k"), make([]byte, 20<<10)), add("b", 5)})
	rest, verdict := span.Judge(s, check.Must(store.Position(context.Background(), "main")))
	if verdict != span.Fits {
		return nil
	}
	return store.Apply(context.Background(), "main", rest)
}

// killAt runs a victim and kills it at its nth entry to or exit from a system call. It reports
// whether the victim finished first.
func killAt(t *testing.T, dir string, n int) (finished bool) {
	runtime.LockOSThread() // a tracer is a thread
	defer runtime.UnlockOSThread()
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), victimFolder+"="+dir), &syscall.SysProcAttr{Ptrace: true}
	check.OK(t, cmd.Start())
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	resume := syscall.PtraceCont
	for n++; ; check.OK(t, resume(cmd.Process.Pid, 0)) { // the first trap is that of exec
		var status syscall.WaitStatus
		check.Must(syscall.Wait4(cmd.Process.Pid, &status, 0, nil))
		switch {
		case !status.Stopped():
			check.Equal(t, status, 0)
			return true
		case status.StopSignal() == syscall.SIGUSR1:
			resume = syscall.PtraceSyscall
		case status.StopSignal() == syscall.SIGTRAP:
			n--
			if n < 0 {
				return false
			}
		}
	}
}

func TestKillAtEverySystemCallKeepsDataAndPositionTogether(t *testing.T) {
	before := []string{"index 0"}
	after := []string{"index 1", `n "a"=-5`, `n "b"=5`, fmt.Sprintf(`pad "k"=%s`, make([]byte, 20<<10))}
	outcomes := map[bool]int{}
	// On a busy machine the runtime adds calls of its own, so a sweep may miss the few after the commit.
	for n, sweeps := 0, 0; sweeps == 0 || outcomes[true] < 1 && sweeps < 10; n++ {
		dir := t.TempDir()
		if killAt(t, dir, n) {
			n, sweeps = -1, sweeps+1
			outcomes[true]-- // no kill
		}
		store := check.Must(bolt.Open(dir))
		got := contents(t, store)
		outcomes[slices.Equal(got, after)]++
		if !slices.Equal(got, after) {
			check.Equal(t, got, before)
		}
		check.OK(t, transfer(store))
		check.Equal(t, contents(t, store), after)
		check.OK(t, store.Close())
	}
	if outcomes[false] < 20 || outcomes[true] < 1 {
		t.Fatalf("kills before and after the commit: %v", outcomes)
	}
}
