package delta

import (
	"context"
	_ "embed" // for the script
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/logplayer/logplayer/internal/base/proc"
)

//go:embed baseline.py
var script string

// A rewrite is how deltalake writes a table's rows again, once it has checked them.
type rewrite string

const (
	onlyCheck rewrite = "none"
	atOnce    rewrite = "at-once"
	rowByRow  rewrite = "row-by-row"
)

// deltalake kills the daemon, so as to have the machine to itself. It fails unless the table has
// each record once and in its stream's order, and returns how long each write of its own took.
func (r *run) deltalake(ctx context.Context, g *rig, records int, how rewrite) (took []time.Duration, err error) {
	g.daemon.Kill()
	return r.python(ctx, script, g.table, fmt.Sprint(records), fmt.Sprint(len(g.streams)), string(how))
}

// python runs a script that prints times in nanoseconds, as a JSON array.
func (r *run) python(ctx context.Context, script string, args ...string) (took []time.Duration, err error) {
	unix.Sync()
	var stderr strings.Builder
	python := exec.CommandContext(ctx, r.Python, append([]string{"-c", script}, args...)...)
	python.Stderr, python.SysProcAttr = &stderr, proc.ChildAttributes()
	out, err := python.Output()
	if err != nil {
		return nil, fmt.Errorf("%s, with deltalake: %w\n%s", r.Python, err, &stderr)
	}
	err = json.Unmarshal(out, &took)
	return took, err
}
