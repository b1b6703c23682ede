//go:build deploy

package deploy

import (
	"maps"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

// A service plays systemd for one unit, under a root of its own.
type service struct {
	server
	root   string
	unit   string
	env    map[string]string
	notify net.PacketConn
}

func newService(t *testing.T, file, instance string) *service {
	s := &service{root: t.TempDir(), env: map[string]string{}}
	s.unit = strings.ReplaceAll(read("systemd/"+file), "%i", instance)
	check.Equal(t, s.values("Type"), []string{"notify"})
	return s
}

func (s *service) values(key string) (values []string) {
	for _, match := range regexp.MustCompile(`(?m)^`+key+`=(.*)$`).FindAllStringSubmatch(s.unit, -1) {
		values = append(values, match[1])
	}
	return values
}

// relocate moves the system's paths in a text under the root.
func (s *service) relocate(text string) string {
	return strings.NewReplacer("/usr/bin/logplayer", binary,
		"/etc/", s.root+"/etc/", "/var/", s.root+"/var/", "/run/", s.root+"/run/").Replace(text)
}

func (s *service) write(path, content string) { write(s.root+path, s.relocate(content)) }

// line expands a command as systemd does: ${NAME} stays one word, and $NAME is split.
func (s *service) line(key string) (words []string) {
	for word := range strings.FieldsSeq(s.relocate(s.values(key)[0])) {
		expanded := os.Expand(word, func(name string) string { return s.env[name] })
		if strings.HasPrefix(word, "$") && !strings.HasPrefix(word, "${") {
			words = append(words, strings.Fields(expanded)...)
		} else {
			words = append(words, expanded)
		}
	}
	return words
}

// start runs ExecStart under strace, and returns once the process says that it is ready.
func (s *service) start(t *testing.T, name string) {
	assignments := s.values("Environment")
	for _, file := range s.values("EnvironmentFile") {
		assignments = append(assignments, strings.Split(read(s.root+file), "\n")...)
	}
	for _, assignment := range assignments {
		variable, value, _ := strings.Cut(assignment, "=")
		s.env[variable] = value
	}
	id, folder, _ := strings.Cut(s.values("LoadCredential")[0], ":")
	for _, file := range check.Must(filepath.Glob(s.root + folder + "/*")) {
		s.write("/run/credentials/"+name+"/"+id+"_"+filepath.Base(file), read(file))
	}
	check.OK(t, os.MkdirAll(s.state(), 0o700))

	socket := filepath.Join(scratch, name) // a socket's path must be short
	s.notify = check.Must(net.ListenPacket("unixgram", socket))
	t.Cleanup(func() { s.notify.Close(); os.Remove(socket) })
	check.Equal(t, len(s.values("WatchdogSec")), 1)
	env := []string{"NOTIFY_SOCKET=" + socket, "WATCHDOG_USEC=200000"}
	// With -D the service stays the child, so signals reach it and not strace.
	traced := []string{"sh", "-c", "umask " + s.values("UMask")[0] + ` && exec "$@"`, "sh", "strace", "-D", "-f", "-qq", "-o", s.root + "/trace"}
	s.server = start(t, command(env, append(traced, s.line("ExecStart")...)...))
	s.env["MAINPID"] = strconv.Itoa(s.Process.Pid)
	s.expect(t, "READY=1")
}

func (s *service) state() string { return s.root + "/var/lib/" + s.values("StateDirectory")[0] }

func (s *service) mayWrite(path string) bool {
	folders := []string{s.state()}
	for _, folder := range s.values("ReadWritePaths") {
		folders = append(folders, s.root+strings.TrimPrefix(folder, "-"))
	}
	return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(path, folder+"/") })
}

// expect reads the notify socket up to a message.
func (s *service) expect(t *testing.T, message string) {
	t.Helper()
	check.OK(t, s.notify.SetReadDeadline(time.Now().Add(patience)))
	for buffer := make([]byte, 4096); ; {
		n, _, err := s.notify.ReadFrom(buffer)
		if err != nil {
			t.Fatalf("waiting for %s: %v", message, err)
		}
		if slices.Contains(strings.Split(string(buffer[:n]), "\n"), message) {
			return
		}
	}
}

// stop also checks that the sandbox allows everything that the process did.
func (s *service) stop(t *testing.T) {
	t.Helper()
	// A full socket would lose the last message, so it is read while the process stops.
	check.OK(t, s.Process.Signal(syscall.SIGTERM))
	s.expect(t, "STOPPING=1")
	s.ended(t)

	trace := read(s.root + "/trace")
	check.Contains(t, trace, "flock(", "fdatasync(", "socket(AF_UNIX", "O_CREAT")
	allowed := map[string]bool{}
	for _, filter := range s.values("SystemCallFilter") {
		names, denied := strings.CutPrefix(filter, "~")
		for _, call := range systemCalls(t, strings.Fields(names)) {
			allowed[call] = !denied
		}
	}
	refused := map[string]bool{}
	each := func(pattern string, ok func(string) bool) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(trace, -1) {
			if !ok(match[1]) {
				refused[match[1]] = true
			}
		}
	}
	families := strings.Fields(s.values("RestrictAddressFamilies")[0])
	each(`(?m)^\d+ +(\w+)\(`, func(call string) bool { return allowed[call] })
	each(`socket\((\w+)`, func(family string) bool { return slices.Contains(families, family) })
	each(`(PROT_WRITE\|PROT_EXEC)`, func(string) bool { return false })
	each(`openat\(AT_FDCWD, "([^"]+)", O_(?:RDWR|WRONLY)`, s.mayWrite)
	if len(refused) > 0 {
		t.Fatal("the sandbox would refuse", slices.Sorted(maps.Keys(refused)))
	}
}

// systemCalls expands the groups among the names.
func systemCalls(t *testing.T, names []string) (calls []string) {
	for _, name := range names {
		if !strings.HasPrefix(name, "@") {
			calls = append(calls, name)
			continue
		}
		listing := regexp.MustCompile(`#.*`).ReplaceAllString(run(t, "systemd-analyze", "syscall-filter", name), "")
		calls = append(calls, systemCalls(t, strings.Fields(listing)[1:])...)
	}
	return calls
}

func run(t *testing.T, line ...string) string {
	t.Helper()
	return succeed(t, command(nil, line...))
}

func (s server) awaitCommand(t *testing.T, env []string, line ...string) {
	t.Helper()
	s.await(t, func() error { _, err := output(command(env, line...)); return err })
}
