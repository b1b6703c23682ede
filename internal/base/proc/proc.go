// Package proc runs servers as child processes, for the demo, the tests and the benchmarks.
package proc

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/logplayer/logplayer/internal/base/notify"
)

// A Server is a command that takes `--listen ADDR`, and writes `listen=ADDR` to standard error
// once it serves. It listens on a free loopback port, and on the same one when started again.
type Server struct {
	// Addr is set by the first Start.
	Addr string

	command []string
	cmd     *exec.Cmd
	exited  chan struct{}

	mu      sync.Mutex
	changed notify.Cond
	output  []byte // the end of what the process has written to standard error
}

const (
	maxOutput    = 64 << 10
	startTimeout = 30 * time.Second
)

// New returns a server that has not been started.
func New(command ...string) *Server { return &Server{Addr: "127.0.0.1:0", command: command} }

var listening = regexp.MustCompile(`listen(?:=|":")([^\s"]+)[\s"]`)

// Start returns once the process serves.
func (s *Server) Start(ctx context.Context) error {
	s.mu.Lock()
	s.output = nil
	s.mu.Unlock()
	cmd := exec.Command(s.command[0], slices.Concat(s.command[1:], []string{"--listen", s.Addr})...)
	cmd.Stderr, cmd.SysProcAttr = outputWriter{s}, ChildAttributes()
	if err := cmd.Start(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	exited := make(chan struct{})
	s.cmd, s.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // Stop reads the outcome from cmd
		cancel()
		close(exited)
	}()

	var match [][]byte
	s.mu.Lock()
	err := s.changed.Wait(ctx, &s.mu, func() bool { match = listening.FindSubmatch(s.output); return match != nil })
	s.mu.Unlock()
	if err != nil {
		s.Kill()
		return fmt.Errorf("%s did not start: %s", cmd, s.Output())
	}
	s.Addr = string(match[1])
	return nil
}

// Running reports whether the process has been started and has not ended.
func (s *Server) Running() bool {
	select {
	case <-s.exited:
		return false
	default:
		return s.cmd != nil
	}
}

// Pid returns the id of the process.
func (s *Server) Pid() int { return s.cmd.Process.Pid }

// Signal signals the process, unless it has ended.
func (s *Server) Signal(signal os.Signal) { _ = s.cmd.Process.Signal(signal) }

// Kill ends the process with SIGKILL, if it is running.
func (s *Server) Kill() {
	if s.cmd != nil {
		s.Signal(os.Kill)
		<-s.exited
	}
}

// Stop sends SIGTERM, and fails unless the process then exits with 0 before ctx ends.
func (s *Server) Stop(ctx context.Context) error {
	s.Signal(syscall.SIGTERM)
	select {
	case <-s.exited:
	case <-ctx.Done():
		s.Kill()
	}
	if !s.cmd.ProcessState.Success() {
		return fmt.Errorf("%s ended with %v: %s", s.cmd, s.cmd.ProcessState, s.Output())
	}
	return nil
}

// Output returns the end of what the latest process has written to standard error.
func (s *Server) Output() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return string(s.output)
}

type outputWriter struct{ *Server }

func (w outputWriter) Write(b []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.output = append(w.output, b...)
	w.output = w.output[max(len(w.output)-maxOutput, 0):]
	w.changed.Broadcast()
	return len(b), nil
}
