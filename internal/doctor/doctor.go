// Package doctor checks a config against the machine and the stores, and changes nothing.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/words"
)

// timeout is how long a server has to answer.
const timeout = 3 * time.Second

var quiet = slog.New(slog.DiscardHandler)

// A Level says how much a finding matters.
type Level string

// The levels.
const (
	OK Level = "ok"
	// Warning is for what works, but may not be meant or may not last.
	Warning Level = "warning"
	// Fault is for what keeps the daemon from starting, a source from being followed, or a target from being fed.
	Fault Level = "fault"
)

// A Finding is the outcome of one check. Unless it is OK, it has a remedy.
type Finding struct {
	Level                 Level
	Subject, Text, Remedy string
}

// Examine runs every check.
func Examine(ctx context.Context, c config.Config) []Finding {
	e := &exam{Config: c, seen: map[any]bool{}}
	defer e.close()
	var found []Finding
	about := func(name string) subject { return subject{name, &found} }

	about("config").ok("it is well formed, with %s", words.Count(len(c.Targets), "target"))
	log := e.findLog(ctx)
	e.checkPorts(ctx, about("listen"), about("http"), log)
	e.checkData(about("data"))
	e.checkServerTLS(about("tls"))
	e.checkTokens(about("tokens"))
	found = append(found, log.findings...)
	e.examineSources(ctx, log)
	for _, src := range e.examined {
		e.checkSource(ctx, about("source "+src.Name), src, log)
	}
	found = append(found, e.checkTargets(ctx, log)...)
	checkCoverage(about("partitions"), c.Targets)
	e.checkRunning(about("daemon"), log)
	return found
}

// Unread returns the finding for a config that could not be read.
func Unread(err error) []Finding {
	var found []Finding
	subject{"config", &found}.failed(err, "Correct that, and run doctor again for the other checks")
	return found
}

type exam struct {
	config.Config
	holder   holder
	seen     map[any]bool // credentials, which many targets may share
	examined []examined
	closers  []func() error
}

func (e *exam) close() {
	for _, f := range e.closers {
		_ = f() // connections that were only asked questions
	}
}

// A subject collects the findings about one thing.
type subject struct {
	name  string
	found *[]Finding
}

func (s subject) add(level Level, text, remedy string) {
	*s.found = append(*s.found, Finding{level, s.name, text, remedy})
}

func (s subject) ok(format string, args ...any) { s.add(OK, fmt.Sprintf(format, args...), "") }
func (s subject) warn(text, remedy string)      { s.add(Warning, text, remedy) }
func (s subject) fault(text, remedy string)     { s.add(Fault, text, remedy) }

// failed files an error as a fault. What follows its first sentence is a better remedy than the given one.
func (s subject) failed(err error, remedy string) {
	s.fault(words.Cause(err.Error()), cmp.Or(words.Remedy(err.Error()), remedy))
}
