package usage

import (
	"errors"
	"os"
	"time"
)

// Usage is what one turn of a system took. The producer is the benchmark's own process.
type Usage struct {
	Seconds      float64 `json:"seconds"`
	ServerCPU    float64 `json:"server_cpu_seconds"`
	ReceiversCPU float64 `json:"receivers_cpu_seconds"`
	ProducerCPU  float64 `json:"producer_cpu_seconds"`
	ServerMiB    float64 `json:"server_peak_mib"`
	ReceiversMiB float64 `json:"receivers_peak_mib"`
}

// Add adds another turn's times, and keeps the higher peaks.
func (u *Usage) Add(more Usage) {
	u.Seconds += more.Seconds
	u.ServerCPU += more.ServerCPU
	u.ReceiversCPU += more.ReceiversCPU
	u.ProducerCPU += more.ProducerCPU
	u.ServerMiB = max(u.ServerMiB, more.ServerMiB)
	u.ReceiversMiB = max(u.ReceiversMiB, more.ReceiversMiB)
}

// Processes are the ids of a system's processes.
type Processes struct {
	Server    int
	Receivers []int
}

// Total returns what the processes have used since they began.
func (p Processes) Total() (u Usage, err error) {
	add := func(pid int, seconds, mib *float64) {
		cpu, cpuErr := CPU(pid)
		peak, peakErr := PeakMiB(pid)
		*seconds, *mib, err = *seconds+cpu.Seconds(), *mib+peak, errors.Join(err, cpuErr, peakErr)
	}
	add(p.Server, &u.ServerCPU, &u.ServerMiB)
	for _, pid := range p.Receivers {
		add(pid, &u.ReceiversCPU, &u.ReceiversMiB)
	}
	return u, err
}

// During returns what the processes and this one use while f runs.
func (p Processes) During(f func() error) (Usage, error) {
	resetErr := ResetPeak(p.Server)
	before, totalErr := p.Total()
	ownBefore, ownErr := CPU(os.Getpid())
	if err := errors.Join(resetErr, totalErr, ownErr); err != nil {
		return Usage{}, err
	}
	began := time.Now()
	if err := f(); err != nil {
		return Usage{}, err
	}
	u, totalErr := p.Total()
	own, ownErr := CPU(os.Getpid())
	u.Seconds, u.ProducerCPU = time.Since(began).Seconds(), (own - ownBefore).Seconds()
	u.ServerCPU -= before.ServerCPU
	u.ReceiversCPU -= before.ReceiversCPU
	return u, errors.Join(totalErr, ownErr)
}
