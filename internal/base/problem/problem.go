// Package problem is the one kind of error that carries advice. It keeps a cause and its remedy apart, so
// that status and doctor can show them separately without taking a message to pieces.
package problem

import (
	"errors"
	"fmt"
	"strings"

	"github.com/logplayer/logplayer/internal/base/words"
)

// A Problem has a cause, and may say what to do about it. It prints as both.
type Problem struct {
	Cause  error
	Remedy string
	// Halts means that only a person can remove the cause. Whatever met it is shown as halted, and is still
	// tried now and then.
	Halts bool
}

// Errorf returns a problem with a cause. Complete it with Fix.
func Errorf(format string, args ...any) *Problem { return &Problem{Cause: fmt.Errorf(format, args...)} }

// Fix returns the problem with a remedy, which is one or more sentences.
func (p *Problem) Fix(format string, args ...any) error {
	return &Problem{Cause: p.Cause, Remedy: fmt.Sprintf(format, args...), Halts: p.Halts}
}

// Halt marks an error as one that needs a person.
func Halt(err error) error { return &Problem{Cause: err, Halts: true} }

func (p *Problem) Error() string {
	if p.Remedy == "" {
		return p.Cause.Error()
	}
	return p.Cause.Error() + ". " + p.Remedy
}

func (p *Problem) Unwrap() error { return p.Cause }

// IsHalt reports whether an error needs a person.
func IsHalt(err error) bool {
	p, ok := errors.AsType[*Problem](err)
	return ok && (p.Halts || IsHalt(p.Cause))
}

// Split returns the text of an error without its remedies, and those. An error that goes on after the
// problem which it wraps is all cause.
func Split(err error) (cause, remedy string) {
	if err == nil {
		return "", ""
	}
	if p, ok := errors.AsType[*Problem](err); ok {
		_, inner := Split(p.Cause)
		remedy = words.Sentences(inner, strings.ToValidUTF8(p.Remedy, "\uFFFD"))
	}
	if cause, ok := strings.CutSuffix(words.Error(err), ". "+remedy); ok && remedy != "" {
		return cause, remedy
	}
	return words.Error(err), ""
}

// Remedy returns the second half of Split.
func Remedy(err error) string {
	_, remedy := Split(err)
	return remedy
}
