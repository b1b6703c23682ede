//go:build deploy

package deploy

import (
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector/all"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

const release = "1.2.0-rc1"

// dist returns a folder that `make dist` has filled.
var dist = sync.OnceValue(func() string {
	folder := scratch + "/dist"
	check.Must(output(command(nil, "make", "dist", "VERSION="+release, "DIST="+folder)))
	return folder
})

func deb(arch string) string { return fmt.Sprintf("%s/logplayer_%s_%s.deb", dist(), release, arch) }

func checkStatic(t *testing.T, path string, machine elf.Machine) {
	t.Helper()
	file := check.Must(elf.Open(path))
	defer file.Close()
	check.Equal(t, file.Machine, machine)
	for _, program := range file.Progs {
		if program.Type == elf.PT_INTERP || program.Type == elf.PT_DYNAMIC {
			t.Fatalf("%s is not static: it has %v", path, program.Type)
		}
	}
}

var machines = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}

func TestDist(t *testing.T) {
	for arch, machine := range machines {
		bare, unpacked := fmt.Sprintf("%s/logplayer_%s_linux_%s", dist(), release, arch), t.TempDir()
		checkStatic(t, bare, machine)
		check.Equal(t, run(t, "dpkg-deb", "--field", deb(arch), "Version", "Architecture"), "Version: 1.2.0~rc1\nArchitecture: "+arch+"\n")
		run(t, "dpkg-deb", "--extract", deb(arch), unpacked)
		run(t, "cmp", bare, unpacked+"/usr/bin/logplayer")
	}
	sums := command(nil, "sha256sum", "--check", "--strict", "SHA256SUMS")
	sums.Dir = dist()
	check.Equal(t, strings.Count(succeed(t, sums), "\n"), 4)
}

func TestVersionOfACheckout(t *testing.T) {
	script, repository := check.Must(filepath.Abs("version")), t.TempDir()
	after := func(steps string) string {
		cmd := command([]string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_COMMITTER_DATE=2030-01-02T03:04:05Z"}, "sh", "-ec", steps+"; "+script)
		cmd.Dir = repository
		return strings.TrimSpace(succeed(t, cmd))
	}
	const commit = "echo >>file; git add file; git -c user.name=a -c user.email=a@example.com commit -qm next"
	check.Equal(t, after("git init -qb main"), "0.0.0+unknown")
	check.Contains(t, after(commit), "0.0.0+20300102030405.")
	check.Equal(t, after("git tag v1.2.0"), "1.2.0")
	check.Contains(t, after("echo >>file"), "1.2.0+", ".dirty")
	run(t, "dpkg", "--compare-versions", after(commit), "gt", "1.2.0")
}

// A system is a root of its own for dpkg.
type system string

func newSystem(t *testing.T) system {
	root := check.Must(os.MkdirTemp(scratch, "root-"))
	if os.Geteuid() == 0 {
		check.OK(t, os.Chown(root, nobody, nobody))
	}
	s := system(root)
	s.run(t, "mkdir", "-p", "var/lib/dpkg", "etc")
	return s
}

const nobody = 65534

// run never runs as root, so that a mistake in the package's scripts cannot harm the real system.
func (s system) run(t *testing.T, line ...string) string {
	t.Helper()
	cmd := command([]string{"HOME=" + string(s), "PATH=/usr/sbin:/usr/bin:/sbin:/bin"}, append([]string{"fakeroot"}, line...)...)
	cmd.Dir = string(s)
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return succeed(t, cmd)
}

func (s system) dpkg(t *testing.T, args ...string) string {
	t.Helper()
	return s.run(t, append([]string{"dpkg", "--root", string(s), "--log", s.path("/dpkg.log"),
		"--force-script-chrootless", "--force-depends", "--path-include=*"}, args...)...)
}

func (s system) path(path string) string { return string(s) + path }

func (s system) has(path string) bool {
	_, err := os.Lstat(s.path(path))
	return !errors.Is(err, fs.ErrNotExist)
}

func TestPackageFromInstallToPurge(t *testing.T) {
	s := newSystem(t)
	installed, conffile := s.path("/usr/bin/logplayer"), s.path("/etc/logplayer/logplayer.yaml")
	check.Contains(t, s.dpkg(t, "--install", deb(runtime.GOARCH)), "systemctl enable --now logplayer")
	check.Equal(t, s.dpkg(t, "--verify", "logplayer"), "")
	check.Contains(t, read(s.path("/etc/passwd")), "logplayer:x:", "/var/lib/logplayer:/usr/sbin/nologin")
	check.Contains(t, read(s.path("/etc/group")), "logplayer-lake:x:")
	check.Equal(t, check.Must(os.Stat(s.path("/var/lib/logplayer-lake"))).Mode(), fs.ModeDir|fs.ModeSetgid|0o750)
	check.Equal(t, check.Must(config.Load(conffile, all.Connectors)).Data, "/var/lib/logplayer")
	for _, unit := range []string{"logplayer.service", "logplayer-shard@.service"} {
		service := newService(t, unit, "")
		check.Equal(t, read(s.path("/lib/systemd/system/"+unit)), read("systemd/"+unit))
		check.Equal(t, s.has(strings.TrimPrefix(service.values("Documentation")[0], "file:")), true)
		_, secrets, _ := strings.Cut(service.values("LoadCredential")[0], ":")
		check.Equal(t, check.Must(os.Stat(s.path(secrets))).Mode(), fs.ModeDir|0o700)
	}
	for shell, path := range map[string]string{"bash": "bash-completion/completions/logplayer", "zsh": "zsh/vendor-completions/_logplayer", "fish": "fish/vendor_completions.d/logplayer.fish"} {
		check.Equal(t, read(s.path("/usr/share/"+path)), run(t, installed, "completion", shell))
	}
	version := fmt.Sprintf("logplayer %s %s linux/%s\n", release, runtime.Version(), runtime.GOARCH)
	check.Equal(t, run(t, installed, "version"), version)
	check.Equal(t, run(t, installed, "--version"), version)
	run(t, installed, "demo")

	const log, wants = "/var/lib/logplayer/log/head", "/etc/systemd/system/multi-user.target.wants/logplayer.service"
	write(s.path(log), "entries")
	write(conffile, "data: /var/lib/logplayer # edited")
	s.run(t, "systemctl", "--root", string(s), "enable", "logplayer")

	next, completions := scratch+"/next.deb", t.TempDir()
	for _, shell := range []string{"bash", "zsh", "fish"} {
		write(completions+"/"+shell, "")
	}
	run(t, "debian/build", "1.2.0", runtime.GOARCH, binary, completions, next)
	s.dpkg(t, "--refuse-downgrade", "--install", next)
	check.Contains(t, s.dpkg(t, "--status", "logplayer"), "Version: 1.2.0\n", "install ok installed")
	check.Contains(t, read(conffile), "edited")

	s.dpkg(t, "--remove", "logplayer")
	check.Equal(t, []bool{s.has("/usr/bin/logplayer"), s.has(wants)}, []bool{false, true})
	check.Contains(t, read(conffile), "edited")

	check.Contains(t, s.dpkg(t, "--purge", "logplayer"), "kept the data in /var/lib/logplayer")
	check.Equal(t, []bool{s.has("/etc/logplayer"), s.has(wants)}, []bool{false, false})
	check.Equal(t, read(s.path(log)), "entries")
}
