package main

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
)

// A progress is a bar on standard error. It appears only on a terminal, and only once the work
// has turned out to be long. It is for one goroutine.
type progress struct {
	label   string
	bytes   bool
	enabled bool
	shown   bool
	began   time.Time
	bar     *progressbar.ProgressBar
}

func newProgress(label string) *progress {
	return &progress{label: label, enabled: isTerminal(os.Stderr), began: time.Now()}
}

// outputProgress is for work that writes to standard output, which a bar would garble.
func outputProgress(label string) *progress {
	p := newProgress(label)
	p.enabled = p.enabled && !isTerminal(os.Stdout)
	return p
}

// set shows how much is done. A total of 0 is unknown.
func (p *progress) set(done, total uint64) {
	if !p.enabled {
		return
	}
	if p.bar == nil {
		size := int64(total)
		if total == 0 {
			size = -1
		}
		p.bar = progressbar.NewOptions64(size, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(printable(p.label)),
			progressbar.OptionShowBytes(p.bytes), progressbar.OptionShowCount(), progressbar.OptionSetWidth(20),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionClearOnFinish())
	}
	p.shown = time.Since(p.began) > 300*time.Millisecond
	if p.shown {
		_ = p.bar.Set64(int64(done)) // a bar that cannot be drawn is no reason to stop
	}
}

// clear takes the bar off the screen, until the next set.
func (p *progress) clear() {
	if p.shown {
		_ = p.bar.Clear()
	}
}
