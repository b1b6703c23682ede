// Package exam is what a check of `logplayer doctor` reports with, and has the checks that several connectors share.
package exam

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"

	"github.com/logplayer/logplayer/internal/base/problem"
)

// Timeout is how long a server has to answer.
const Timeout = 3 * time.Second

// Quiet is the logger for whatever a check opens.
var Quiet = slog.New(slog.DiscardHandler)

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

// A Report collects the findings about one subject.
type Report struct {
	Subject string
	Found   *[]Finding
}

// About returns a report on another subject, whose findings go to the same list.
func (r Report) About(subject string) Report { return Report{subject, r.Found} }

func (r Report) add(level Level, text, remedy string) {
	*r.Found = append(*r.Found, Finding{level, r.Subject, text, remedy})
}

func (r Report) OK(format string, args ...any) { r.add(OK, fmt.Sprintf(format, args...), "") }
func (r Report) Warn(text, remedy string)      { r.add(Warning, text, remedy) }
func (r Report) Fault(text, remedy string)     { r.add(Fault, text, remedy) }

// Failed reports an error as a fault. A remedy that the error has is better than the given one.
func (r Report) Failed(err error, remedy string) {
	cause, own := problem.Split(err)
	r.Fault(cause, cmp.Or(own, remedy))
}
