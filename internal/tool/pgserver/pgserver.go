// Package pgserver runs a scratch PostgreSQL on loopback, for the demo, the tests and the benchmarks.
package pgserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/base/retry"
)

// Bin returns the folder of PostgreSQL's programs: $POSTGRES_BIN, or else Debian's newest, or else
// the one that has initdb on the PATH.
func Bin() (string, error) {
	if bin := os.Getenv("POSTGRES_BIN"); bin != "" {
		return bin, nil
	}
	found, _ := filepath.Glob("/usr/lib/postgresql/[1-9][0-9]/bin/initdb") // the pattern is well formed
	if path, err := exec.LookPath("initdb"); err == nil {
		found = slices.Insert(found, 0, path)
	}
	if len(found) == 0 {
		return "", errors.New("PostgreSQL's server is not installed. Install the package postgresql, or set POSTGRES_BIN to its programs' folder")
	}
	return filepath.Dir(found[len(found)-1]), nil
}

// A Server trusts every connection. Its superuser and first database are named postgres.
type Server struct {
	// Dir has the data in "data", and the server's output in "log".
	Dir  string
	Port int
	// Env is added to the environment of the programs that are started from now on.
	Env []string

	bin    string
	cmd    *exec.Cmd
	exited chan struct{}
}

// nobody runs the server for root, which PostgreSQL refuses.
const nobody = 65534

// New makes and starts a server with wal_level = logical, in a new folder under dir, or under the
// system's temporary one. Settings are lines of postgresql.conf.
func New(ctx context.Context, dir string, settings ...string) (*Server, error) {
	return create(ctx, dir, settings, func(s *Server) *exec.Cmd {
		return s.Command("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
	})
}

// Standby makes and starts a standby of the server. Flags go to pg_basebackup.
func (s *Server) Standby(ctx context.Context, flags []string, settings ...string) (*Server, error) {
	return create(ctx, filepath.Dir(s.Dir), settings, func(standby *Server) *exec.Cmd {
		return standby.Command("pg_basebackup", append([]string{"-D", "data", "-d", s.URL("postgres"), "-R", "-c", "fast", "--no-sync"}, flags...)...)
	})
}

func create(ctx context.Context, dir string, settings []string, fill func(*Server) *exec.Cmd) (_ *Server, err error) {
	s := new(Server)
	s.bin, err = Bin()
	if err != nil {
		return nil, err
	}
	s.Dir, err = os.MkdirTemp(dir, "postgres-")
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Remove())
		}
	}()
	if os.Geteuid() == 0 {
		if err := os.Chown(s.Dir, nobody, nobody); err != nil {
			return nil, err
		}
	}
	if output, err := fill(s).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("cannot make a PostgreSQL cluster in %s: %w: %s", s.Dir, err, output)
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s.Port = free.Addr().(*net.TCPAddr).Port
	own := []string{"listen_addresses = '127.0.0.1'", fmt.Sprint("port = ", s.Port), "unix_socket_directories = ''", "wal_level = logical"}
	if err := errors.Join(free.Close(), s.Configure(append(own, settings...)...)); err != nil {
		return nil, err
	}
	return s, s.Start(ctx)
}

// Configure adds lines to postgresql.conf, for the next start.
func (s *Server) Configure(settings ...string) error {
	file, err := os.OpenFile(filepath.Join(s.Dir, "data", "postgresql.conf"), os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, strings.Join(settings, "\n"))
	return errors.Join(err, file.Close())
}

// URL returns the superuser's URL for a database.
func (s *Server) URL(database string) string {
	return fmt.Sprintf("postgres://postgres@127.0.0.1:%d/%s?sslmode=disable", s.Port, database)
}

// Command returns one of PostgreSQL's programs, such as pgbench, to be run as the server's user in its folder.
func (s *Server) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.bin, program), args...)
	cmd.Dir, cmd.SysProcAttr = s.Dir, proc.ChildAttributes()
	cmd.Env = append(os.Environ(), s.Env...)
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		cmd.Env = append(cmd.Env, "HOME="+s.Dir)
	}
	return cmd
}

// Start returns once the server takes connections.
func (s *Server) Start(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for s.cmd = nil; ; {
		// After a kill it refuses to start until the old backends have noticed, and gone.
		if !s.running() {
			if err := s.launch(); err != nil {
				return err
			}
		}
		conn, err := pgx.Connect(ctx, s.URL("postgres"))
		if err == nil {
			return conn.Close(ctx)
		}
		if retry.Sleep(ctx, 20*time.Millisecond, nil) != nil || !s.running() && !s.waitsForOldProcesses() {
			return fmt.Errorf("PostgreSQL did not start: %w\n%s", err, s.Output())
		}
	}
}

func (s *Server) waitsForOldProcesses() bool {
	output := s.Output()
	return strings.Contains(output[max(len(output)-400, 0):], "is still in use")
}

func (s *Server) launch() error {
	log, err := os.OpenFile(filepath.Join(s.Dir, "log"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd, exited := s.Command("postgres", "-D", "data"), make(chan struct{})
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	s.cmd, s.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // Output tells why
		close(exited)
	}()
	return nil
}

func (s *Server) running() bool {
	select {
	case <-s.exited:
		return false
	default:
		return s.cmd != nil
	}
}

// Pid returns the id of the postmaster.
func (s *Server) Pid() int { return s.cmd.Process.Pid }

// The ways to stop a server.
const (
	Smart     = syscall.SIGTERM
	Fast      = syscall.SIGINT
	Immediate = syscall.SIGQUIT // a crash: every process ends at once, and the next start recovers
	Kill      = syscall.SIGKILL // of the postmaster; the others end when they notice
)

// Stop returns once the postmaster has ended.
func (s *Server) Stop(ctx context.Context, way syscall.Signal) error {
	if !s.running() {
		return nil
	}
	_ = s.cmd.Process.Signal(way) // it may have just ended
	select {
	case <-s.exited:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("PostgreSQL did not stop: %w\n%s", context.Cause(ctx), s.Output())
	}
}

// Remove stops the server and deletes its folder.
func (s *Server) Remove() error {
	return errors.Join(s.Stop(context.Background(), Immediate), os.RemoveAll(s.Dir))
}

// Output returns the end of what the server has logged.
func (s *Server) Output() string {
	log, _ := os.ReadFile(filepath.Join(s.Dir, "log")) // there is none before the first start
	return string(log[max(len(log)-4000, 0):])
}
