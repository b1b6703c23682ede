package retry_test

import (
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestLoopPacesItsTries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		loop := retry.Loop{HaltWait: time.Minute, MinWait: time.Second, MaxMinWait: 3 * time.Second}
		outcomes := []error{io.EOF, io.EOF, io.EOF, problem.Halt(io.EOF), io.EOF, io.EOF, nil}
		var seconds []float64
		began, failures := time.Now(), 0
		loop.Run(t.Context(), func(_ context.Context, worked func()) error {
			seconds = append(seconds, time.Since(began).Seconds())
			if loop.Tries() == 6 {
				worked()
			}
			return outcomes[loop.Tries()-1]
		}, func(error) { failures++ })
		check.Equal(t, seconds, []float64{0, 1, 3, 6, 66, 69, 70})
		check.Equal(t, failures, 6)
	})
}
