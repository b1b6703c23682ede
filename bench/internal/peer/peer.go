// Package peer runs another project's server as a child process.
package peer

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"syscall"
	"time"

	"github.com/logplayer/logplayer/internal/base/retry"
)

const startTimeout = 90 * time.Second

// A Server is a running process, which dies with this one.
type Server struct {
	cmd    *exec.Cmd
	exited chan struct{}
	output *bytes.Buffer // read only after the exit
}

// Start returns once ready succeeds.
func Start(ctx context.Context, cmd *exec.Cmd, ready func(context.Context) error) (*Server, error) {
	output := new(bytes.Buffer)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = output, output, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	s := &Server{cmd, make(chan struct{}), output}
	go func() {
		_ = cmd.Wait() // it only ever ends by failing or being killed
		cancel()
		close(s.exited)
	}()
	for {
		err := ready(ctx)
		if err == nil {
			return s, nil
		}
		if retry.Sleep(ctx, 20*time.Millisecond, nil) != nil {
			s.Kill()
			return nil, fmt.Errorf("%s did not start: %w\n%s", cmd.Path, err, output)
		}
	}
}

// Pid returns the id of the process.
func (s *Server) Pid() int { return s.cmd.Process.Pid }

// Kill ends the process.
func (s *Server) Kill() {
	_ = s.cmd.Process.Kill() // fails only if it has ended
	<-s.exited
}

// LastWords kills the process, and returns what it has printed.
func (s *Server) LastWords() string {
	s.Kill()
	return s.output.String()
}
