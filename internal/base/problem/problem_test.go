package problem_test

import (
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestRemediesStayApartThroughWrapping(t *testing.T) {
	inner := problem.Errorf("table a. b: %w", io.EOF).Fix("Retry. Or don't")
	err := fmt.Errorf("target x: %w", problem.Errorf("%w", problem.Halt(inner)).Fix("Or reseed"))
	cause, remedy := problem.Split(err)
	check.Equal(t, cause, "target x: table a. b: EOF")
	check.Equal(t, remedy, "Retry. Or don't. Or reseed")
	check.Equal(t, []bool{problem.IsHalt(err), problem.IsHalt(inner), errors.Is(err, io.EOF)}, []bool{true, false, true})

	cause, remedy = problem.Split(fmt.Errorf("%w (twice)", inner))
	check.Equal(t, cause+"|"+remedy, "table a. b: EOF. Retry. Or don't (twice)|")
}
