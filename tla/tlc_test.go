//go:build tla

package tla

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A job is one run of TLC.
type job struct {
	module string
	config string
	// extra holds modules beside those in spec/, by name.
	extra map[string]string
}

// A result is what TLC printed, and how it exited.
type result struct {
	output string
	exit   int
}

// TLC's exit codes.
const (
	exitPassed    = 0
	exitDeadlock  = 11
	exitInvariant = 12
	exitTemporal  = 13
)

func (j job) run(t *testing.T, flags ...string) result {
	t.Helper()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("spec")))
	must(t, os.WriteFile(filepath.Join(dir, j.module+".cfg"), []byte(j.config), 0o600))
	for name, text := range j.extra {
		must(t, os.WriteFile(filepath.Join(dir, name+".tla"), []byte(text), 0o600))
	}
	// One worker makes counts and counterexamples repeat. TLC unpacks its standard modules into
	// the temporary folder, so runs must not share one. Most are too short to repay Java's
	// optimizing compiler.
	args := []string{"-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xms256m", "-Xmx2g", "-Xss16m",
		"-Djava.io.tmpdir=" + dir, "-cp", jar(t), "tlc2.TLC", "-workers", "1"}
	cmd := exec.CommandContext(t.Context(), "java", slices.Concat(args, flags, []string{j.module})...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		t.Fatalf("cannot run TLC, which needs Java: %v", err)
	}
	r := result{string(output), cmd.ProcessState.ExitCode()}
	t.Logf("%s distinct states, %.0f s of CPU", r.last(`(\d+) distinct states found, `), cmd.ProcessState.UserTime().Seconds())
	return r
}

func jar(t *testing.T) string {
	t.Helper()
	name := os.Getenv("TLA2TOOLS_JAR")
	if _, err := os.Stat(name); err != nil {
		t.Fatalf("TLC is missing: TLA2TOOLS_JAR is %q. Name a tla2tools.jar in it, or unset it and run: make tla", name)
	}
	path, err := filepath.Abs(name)
	must(t, err)
	return path
}

// last returns the group of the pattern's last match in the output.
func (r result) last(pattern string) string {
	matches := regexp.MustCompile(pattern).FindAllStringSubmatch(r.output, -1)
	if len(matches) == 0 {
		return ""
	}
	return matches[len(matches)-1][1]
}

func (r result) expect(t *testing.T, exit int, text string) {
	t.Helper()
	if r.exit != exit || !strings.Contains(r.output, text) {
		t.Fatalf("TLC exited with %d; want %d and %q. Its output ends:\n%s", r.exit, exit, text, r.output[max(0, len(r.output)-20_000):])
	}
}

// expectPass also requires the named witnesses, as proof that the run got to where it matters.
func (r result) expectPass(t *testing.T, witnesses []string) {
	t.Helper()
	r.expect(t, exitPassed, "Model checking completed. No error has been found.")
	for _, name := range witnesses {
		if !strings.Contains(r.output, fmt.Sprintf(`<<"reached", %q>>`, name)) {
			t.Errorf("the run never reached %q", name)
		}
	}
}

func config(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("config", name+".cfg"))
	must(t, err)
	return string(text)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
