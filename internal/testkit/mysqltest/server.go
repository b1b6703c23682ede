// Package mysqltest gives tests and benchmarks a real server: the mysqld that MYSQLD names, or else Debian's MariaDB.
// Tests that use it have the build tag mysql.
package mysqltest

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/driver/mysql"
)

func program() string { return cmp.Or(os.Getenv("MYSQLD"), "/usr/sbin/mariadbd") }

// IsMariaDB reports which kind the servers are.
func IsMariaDB() bool { return strings.HasSuffix(program(), "mariadbd") }

// A Server listens on loopback, and takes root with no password. It logs all that a source needs.
type Server struct {
	// Dir has its data in the subfolder data.
	Dir, Addr string
	// Flags follow the defaults at each start.
	Flags []string

	cmd    *exec.Cmd
	exited chan struct{}
}

func commonFlags(data string) []string {
	flags := []string{"--no-defaults", "--datadir=" + data, "--innodb-buffer-pool-size=64M"}
	if os.Geteuid() == 0 {
		flags = append(flags, "--user=root")
	}
	if IsMariaDB() {
		return append(flags, "--innodb-log-file-size=16M")
	}
	return append(flags, "--innodb-redo-log-capacity=16M", "--innodb-doublewrite=OFF", "--mysqlx=OFF")
}

// image spares each server the making of its data folder, which takes longer than most tests do.
var image = sync.OnceValues(func() (string, error) {
	version, err := exec.Command(program(), "--version").Output()
	if err != nil {
		return "", fmt.Errorf("there is no MySQL server, which `make system-packages` installs: %w", err)
	}
	done := filepath.Join(os.TempDir(), fmt.Sprintf("logplayer-mysql-%d-%.6x", os.Geteuid(), sha256.Sum256(version)))
	if _, err := os.Stat(done); err == nil {
		return done, nil
	}
	work, err := os.MkdirTemp("", "logplayer-mysql-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(work)
	data := filepath.Join(work, "data")
	if err := initialize(data); err != nil {
		return "", err
	}
	_ = os.Remove(filepath.Join(data, "auto.cnf")) // MySQL's UUID, which each server must draw anew
	_ = os.Rename(data, done)                      // unless another process was first
	return done, nil
})

func initialize(data string, flags ...string) error {
	flags = append(commonFlags(data), flags...)
	cmd := exec.Command(program(), append(flags, "--initialize-insecure")...)
	if IsMariaDB() {
		cmd = exec.Command("mariadb-install-db", append(flags, "--auth-root-authentication-method=normal", "--skip-test-db", "--force")...)
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w: %s", cmd, err, output)
	}
	return nil
}

// FoldNames is a flag that a server must have had when its data folder was made.
const FoldNames = "--lower-case-table-names=1"

var serverIDs atomic.Int64

// New returns a server that runs. It must be removed.
func New(ctx context.Context, flags ...string) (*Server, error) {
	from, err := image()
	if err != nil {
		return nil, err
	}
	addrs, err := proc.FreeAddrs(1)
	if err != nil {
		return nil, err
	}
	s := &Server{Addr: addrs[0], Flags: append([]string{fmt.Sprint("--server-id=", serverIDs.Add(1))}, flags...)}
	s.Dir, err = os.MkdirTemp("", "mysql-")
	if data := filepath.Join(s.Dir, "data"); err == nil && slices.Contains(flags, FoldNames) {
		err = initialize(data, FoldNames)
	} else if err == nil {
		err = os.CopyFS(data, os.DirFS(from))
	}
	if err == nil {
		err = s.Start(ctx)
	}
	if err != nil {
		s.Remove()
		return nil, err
	}
	return s, nil
}

// Start returns once a server that has been stopped or killed serves again.
func (s *Server) Start(ctx context.Context) error {
	_, port, _ := net.SplitHostPort(s.Addr)
	own := []string{
		"--bind-address=127.0.0.1", "--port=" + port, "--socket=" + filepath.Join(s.Dir, "socket"), "--log-error=" + filepath.Join(s.Dir, "log"), "--tmpdir=" + s.Dir,
		"--log-bin=binlog", "--relay-log=relay", "--binlog-format=ROW", "--binlog-row-metadata=FULL", "--character-set-server=utf8mb4", "--max-allowed-packet=256M",
	}
	if IsMariaDB() {
		own = append(own, "--log-slave-updates")
	} else {
		own = append(own, "--gtid-mode=ON", "--enforce-gtid-consistency=ON", "--performance-schema=OFF")
	}
	cmd, exited := exec.Command(program(), slices.Concat(commonFlags(filepath.Join(s.Dir, "data")), own, s.Flags)...), make(chan struct{})
	cmd.SysProcAttr = proc.ChildAttributes()
	if err := cmd.Start(); err != nil {
		return err
	}
	s.cmd, s.exited = cmd, exited
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	go func() {
		_ = cmd.Wait() // its log has the cause
		cancel()
		close(exited)
	}()
	for {
		conn, err := s.Connect(ctx)
		if err == nil {
			conn.Close()
			return nil
		}
		if retry.Sleep(ctx, 20*time.Millisecond, nil) != nil {
			said, _ := os.ReadFile(filepath.Join(s.Dir, "log"))
			return fmt.Errorf("the server did not start: %w: %s", err, said)
		}
	}
}

// URL returns root's for a database.
func (s *Server) URL(database string) string {
	return "mysql://root@" + s.Addr + "/" + database + "?ssl-mode=DISABLED"
}

// Connect returns a session of root's, with no default database.
func (s *Server) Connect(ctx context.Context) (*mysql.Conn, error) {
	u, err := mysql.ParseURL(s.URL("mysql"), filepath.Clean)
	if err != nil {
		return nil, err
	}
	return u.Connect(ctx)
}

// Pid returns the id of a server that runs.
func (s *Server) Pid() int { return s.cmd.Process.Pid }

// Stop shuts the server down cleanly.
func (s *Server) Stop() { s.end(syscall.SIGTERM) }

// Kill ends the server with SIGKILL.
func (s *Server) Kill() { s.end(syscall.SIGKILL) }

func (s *Server) end(signal os.Signal) {
	if s.cmd != nil {
		_ = s.cmd.Process.Signal(signal) // it may have ended
		<-s.exited
	}
}

// Remove kills the server, and deletes its files.
func (s *Server) Remove() {
	s.Kill()
	_ = os.RemoveAll(s.Dir) // they are in the temporary folder
}
