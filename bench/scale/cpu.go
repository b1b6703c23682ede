package scale

import (
	"errors"

	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/usage"
)

// A meter charges the CPU time of some processes to a series.
type meter struct {
	series *report.Series
	pids   []int
}

func (m meter) seconds() (sum float64, err error) {
	for _, pid := range m.pids {
		cpu, cpuErr := usage.CPU(pid)
		sum, err = sum+cpu.Seconds(), errors.Join(err, cpuErr)
	}
	return sum, err
}

// metered adds a turn to each meter's series: the CPU seconds used during f, over the work that f returns.
func metered(meters []meter, f func() (work float64, err error)) (err error) {
	before := make([]float64, len(meters))
	for i, m := range meters {
		before[i], err = m.seconds()
		if err != nil {
			return err
		}
	}
	work, err := f()
	if err != nil {
		return err
	}
	for i, m := range meters {
		after, err := m.seconds()
		if err != nil {
			return err
		}
		m.series.Add(usage.Usage{}, (after-before[i])/work)
	}
	return nil
}
