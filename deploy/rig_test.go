//go:build deploy || conda

package deploy

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

const (
	patience    = 90 * time.Second
	transaction = `{"table":"users","key":"alice","value":1}`
)

var (
	// scratch outlives each test, and any user may read it.
	scratch string
	binary  string
)

func TestMain(m *testing.M) {
	// Whoever runs the tests may have a daemon or a cluster of their own.
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "LOGPLAYER_") || strings.HasPrefix(name, "HELM_") || strings.HasPrefix(name, "ETCD_") {
			os.Unsetenv(name)
		}
	}
	os.Setenv("KUBECONFIG", os.DevNull)

	scratch = check.Must(os.MkdirTemp("", "logplayer-deploy-"))
	defer os.RemoveAll(scratch)
	check.Must(0, os.Chmod(scratch, 0o755))
	binary = filepath.Join(scratch, "logplayer")
	check.Must(output(command([]string{"CGO_ENABLED=0"}, "go", "build", "-trimpath", "-o", binary, "../cmd/logplayer")))
	m.Run()
}

func command(env []string, line ...string) *exec.Cmd {
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Env = append(os.Environ(), env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

func withInput(input string, cmd *exec.Cmd) *exec.Cmd {
	cmd.Stdin = strings.NewReader(input)
	return cmd
}

// output returns both streams, which an error holds too.
func output(cmd *exec.Cmd) (string, error) {
	text, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", cmd, err, text)
	}
	return string(text), err
}

func succeed(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	text, err := output(cmd)
	check.OK(t, err)
	return text
}

// A server runs until the test ends. A test that fails shows what it wrote.
type server struct {
	*exec.Cmd
	exited chan struct{}
}

func start(t *testing.T, cmd *exec.Cmd) server {
	t.Helper()
	var written strings.Builder
	cmd.Stdout, cmd.Stderr = &written, &written
	check.OK(t, cmd.Start())
	s := server{cmd, make(chan struct{})}
	go func() {
		_ = cmd.Wait() // ended reads the outcome from cmd
		close(s.exited)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended
		<-s.exited
		if text := written.String(); t.Failed() {
			t.Logf("%s wrote:\n%s", cmd, text[max(0, len(text)-3000):])
		}
	})
	return s
}

// await repeats an attempt until it succeeds, for as long as the server lives.
func (s server) await(t *testing.T, attempt func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; {
		err := attempt()
		if err == nil {
			return
		}
		select {
		case <-s.exited:
			t.Fatal(errors.Join(fmt.Errorf("%s ended with %v", s.Path, s.ProcessState), err))
		case now := <-time.After(50 * time.Millisecond):
			if now.After(deadline) {
				t.Fatalf("still, after %v: %v", patience, err)
			}
		}
	}
}

// ended waits for a server that is ending to exit with 0.
func (s server) ended(t *testing.T) {
	t.Helper()
	select {
	case <-s.exited:
	case <-time.After(patience):
		t.Fatal("the server has not ended")
	}
	check.Equal(t, s.ProcessState.String(), "exit status 0")
}

func freeAddrs(n int) []string { return check.Must(proc.FreeAddrs(n)) }

func read(path string) string { return string(check.Must(os.ReadFile(path))) }

func write(path, content string) string {
	check.Must(0, os.MkdirAll(filepath.Dir(path), 0o755))
	check.Must(0, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// replace fails unless the text has each old string, so that no test runs on a real path or port.
func replace(t *testing.T, text string, oldNew ...string) string {
	t.Helper()
	for i := 0; i < len(oldNew); i += 2 {
		check.Contains(t, text, oldNew[i])
	}
	return strings.NewReplacer(oldNew...).Replace(text)
}
