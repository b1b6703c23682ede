package report

import (
	"context"
	"fmt"
	"log"
	"slices"
	"time"
)

// A Measure is one named part of a benchmark whose state is an R.
type Measure[R any] struct {
	Name string
	Run  func(R, context.Context) error
}

// Measures are a benchmark's, in the order in which they run.
type Measures[R any] []Measure[R]

// Names returns those of all.
func (all Measures[R]) Names() (names []string) {
	for _, m := range all {
		names = append(names, m.Name)
	}
	return names
}

// Chosen reports whether a measure is to run. To choose none is to choose all.
func Chosen(chosen []string, name string) bool {
	return len(chosen) == 0 || slices.Contains(chosen, name)
}

// Run runs the chosen ones, until one fails or has taken longer than a patience that is not 0. The
// report then holds those that were finished.
func (all Measures[R]) Run(ctx context.Context, state R, out *Report, chosen []string, patience time.Duration) error {
	for _, m := range all {
		if !Chosen(chosen, m.Name) {
			continue
		}
		began, finished := time.Now(), len(out.Series)
		log.Printf("measuring %s", m.Name)
		ctx, cancel := ctx, func() {}
		if patience > 0 {
			ctx, cancel = context.WithTimeout(ctx, patience)
		}
		err := m.Run(state, ctx)
		cancel()
		if err != nil {
			out.Series = out.Series[:finished]
			return fmt.Errorf("%s: %w", m.Name, err)
		}
		log.Printf("measured %s in %.0f s", m.Name, time.Since(began).Seconds())
	}
	return nil
}
