package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/base/words"
)

// The alert rules in deploy/monitoring use the same thresholds.
const (
	behindAfter        = time.Minute
	sourceBehindAfter  = 1 << 30 // bytes of WAL
	certificateWarning = 14 * 24 * time.Hour
)

// A Problem is something that a person should know of.
type Problem struct {
	// Critical means that entries are not being delivered, and not because an operator asked for that.
	Critical bool `json:"critical"`
	// These are empty for a problem of the log or the daemon. A table's problem also names its source, if it has one.
	Target string `json:"target"`
	Source string `json:"source"`
	Table  string `json:"table"`

	Summary string `json:"summary"`
	Cause   string `json:"cause"`
	Advice  string `json:"advice"`
	// Remedy is the end of Cause that says what to do, if it has one.
	Remedy string `json:"-"`
}

// problems lists the critical ones first: the others often follow from them.
func (s Status) problems() []Problem {
	problems := append([]Problem{}, s.Log.problems()...)
	for _, source := range s.Sources {
		problems = append(problems, source.problems()...)
	}
	for _, t := range s.WorstFirst() {
		// While the log cannot be read, each target repeats its error.
		if t.Troubled() && (t.Error == "" || !strings.HasSuffix(s.Log.Error, t.Error)) {
			problems = append(problems, t.problem())
		}
	}
	for _, t := range s.Tables {
		problems = append(problems, t.problems()...)
	}
	if len(s.Undelivered) > 0 {
		problems = append(problems, Problem{
			Summary: "some of the log goes to no target", Cause: "none takes " + strings.Join(s.Undelivered, ", or "),
			Advice: "Unless another daemon or a reader takes that, add a target or correct its `tables` or `partition`, and run: logplayer reload",
		})
	}
	problems = append(problems, s.Daemon.problems(s.Time)...)
	for i, p := range problems {
		problems[i].Advice = words.Sentences(p.Advice, words.PreviewNote(p.Cause+". "+p.Advice))
	}
	rank := map[bool]int{true: 0, false: 1}
	slices.SortStableFunc(problems, func(a, b Problem) int { return rank[a.Critical] - rank[b.Critical] })
	return problems
}

// Critical returns the critical problems.
func (s Status) Critical() []Problem {
	return slices.DeleteFunc(slices.Clone(s.Problems), func(p Problem) bool { return !p.Critical })
}

func (l Log) problems() (problems []Problem) {
	if l.Error != "" {
		summary := "the log is failing"
		if l.Name == "" {
			summary = "the log is out of reach"
		}
		problems = append(problems, Problem{Critical: true, Summary: summary, Cause: l.Error})
	}
	if s := l.Storage; s != nil && s.Advice != "" {
		p := Problem{Summary: "the log is filling", Advice: s.Advice}
		switch {
		case s.SecondsUntilFull == nil:
		case *s.SecondsUntilFull <= 0:
			p.Critical, p.Summary = true, "the log is full"
		default:
			p.Summary = "the log will be full in " + words.Seconds(*s.SecondsUntilFull)
		}
		p.Cause = fmt.Sprintf("holds keep %s of its %s", words.Bytes(s.HeldBytes), words.Bytes(s.MaxBytes))
		problems = append(problems, p)
	}
	return problems
}

// WorstFirst returns the targets with the troubled ones first. The others keep their order, so
// that a table does not shuffle while someone watches it.
func (s Status) WorstFirst() []Target {
	return slices.SortedStableFunc(slices.Values(s.Targets), func(a, b Target) int {
		if order := cmp.Compare(b.severity(), a.severity()); order != 0 || !a.Troubled() {
			return order
		}
		return cmp.Compare(orZero(b.Pending), orZero(a.Pending))
	})
}

// The severities of a target, from best to worst.
const (
	healthy = iota
	recovering
	behind
	paused
	suspended // or in a state that this version does not know
	halted
)

func (t Target) severity() int {
	switch {
	case t.State == "halted":
		return halted
	case t.State == "standby":
		return healthy
	case t.State == "paused":
		return paused
	case t.State != "live" && t.State != "recovering" || t.Error != "":
		return suspended
	case t.Advice != "" || orZero(t.PendingAgeSeconds) >= behindAfter.Seconds():
		return behind
	case t.State == "recovering":
		return recovering
	}
	return healthy
}

// Troubled reports whether the target is stopped or far behind.
func (t Target) Troubled() bool { return t.severity() >= behind }

func (t Target) problem() Problem {
	p := Problem{
		Critical: t.severity() >= suspended, Target: t.Name, Summary: "target " + t.Name + " " + t.State,
		Cause: t.Error, Remedy: t.remedy, Advice: t.Advice,
	}
	// Advice for a running target need not be about lag.
	if age := orZero(t.PendingAgeSeconds); t.severity() == behind && age >= 1 {
		p.Summary, p.Cause = "target "+t.Name+" is behind by "+words.Seconds(age), Count(orZero(t.Pending))+" pending"
		if t.SecondsToCatchUp != nil {
			p.Cause += ", and " + words.Seconds(*t.SecondsToCatchUp) + " to catch up at this rate"
		}
	}
	if left := t.SecondsUntilTrimmed; left != nil && *left > 0 {
		p.Summary += ", and Kafka may delete what it lacks in " + words.Seconds(*left)
	} else if left != nil {
		p.Critical, p.Summary = true, p.Summary+", and Kafka may delete what it lacks at any moment"
	}
	return p
}

func (d Daemon) problems(now time.Time) (problems []Problem) {
	const cancelDrain = "To take streams again: logplayer drain --cancel"
	switch d.Drain {
	case "":
	case "drained":
		problems = append(problems, Problem{Summary: "the daemon is drained", Cause: "it takes no appends, and may be stopped", Advice: cancelDrain})
	default:
		problems = append(problems, Problem{
			Summary: "the daemon is " + d.Drain, Cause: "it takes no new streams",
			Advice: "To wait until it may be stopped: logplayer drain. " + cancelDrain,
		})
	}
	if d.ReloadError != "" {
		problems = append(problems, Problem{
			Summary: "the last reload was refused", Cause: d.ReloadError,
			Advice: "The old config is still in use. Fix the file, then: logplayer reload",
		})
	}
	if end := d.CertificateExpiry; end != nil && end.Sub(now) < certificateWarning {
		p := Problem{
			Summary: "the daemon's certificate ends in " + words.Seconds(end.Sub(now).Seconds()),
			Advice:  "Replace the files of tls.cert and tls.key. They are read again without a restart.",
		}
		if end.Before(now) {
			p.Critical, p.Summary = true, "the daemon's certificate ended "+words.Seconds(now.Sub(*end).Seconds())+" ago"
		}
		problems = append(problems, p)
	}
	for _, l := range d.Limits {
		if l.Limit > 0 && l.Used >= l.Limit-l.Limit/10 {
			problems = append(problems, Problem{
				Summary: "the daemon is at or near its limit of " + l.Name, Cause: l.Usage() + " in use",
				Advice: "Clients wait or are turned away at the limit. Ease the load, or raise limits." + l.Name + " in the config.",
			})
		}
	}
	return problems
}

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
