package postgres

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/logplayer/logplayer/bench/internal/usage"
)

// during returns what is used while f runs. The server is the daemon, or Connect and its broker, the receivers are the target's
// processes, and the producer is the source's. A daemon that f starts is counted from its start.
func (g *rig) during(follower *follower, f func() error) (usage.Usage, error) {
	before, err := g.total(follower)
	if err != nil {
		return before, err
	}
	began := time.Now()
	if err := f(); err != nil {
		return before, err
	}
	u, err := g.total(follower)
	u.Seconds = time.Since(began).Seconds()
	u.ServerCPU -= before.ServerCPU
	u.ReceiversCPU -= before.ReceiversCPU
	u.ProducerCPU -= before.ProducerCPU
	return u, err
}

func (g *rig) total(f *follower) (u usage.Usage, err error) {
	if f.daemon != nil && f.daemon.Running() {
		u, err = usage.Processes{Server: f.daemon.Pid()}.Total()
	}
	if p := f.pipeline; p != nil {
		u, err = usage.Processes{Server: p.worker.Pid(), Receivers: []int{p.broker.Pid()}}.Total()
		u.ServerCPU, u.ServerMiB = u.ServerCPU+u.ReceiversCPU, u.ServerMiB+u.ReceiversMiB
	}
	var sourceErr, targetErr error
	u.ProducerCPU, _, sourceErr = family(g.source.Pid())
	u.ReceiversCPU, u.ReceiversMiB, targetErr = family(f.target.Pid())
	return u, errors.Join(err, sourceErr, targetErr)
}

// family returns the CPU time of a postmaster and its children, past and present, and the peak of the largest.
func family(postmaster int) (seconds, mib float64, err error) {
	const (
		parent, pastUser, pastSystem = 1, 13, 14 // fields of /proc/PID/stat, after the name
		ticksPerSecond               = 100
	)
	paths, _ := filepath.Glob("/proc/[0-9]*/stat") // the pattern is well formed
	for _, path := range paths {
		stat, err := os.ReadFile(path)
		if err != nil {
			continue // it has ended
		}
		pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		if pid != postmaster && fields[parent] != strconv.Itoa(postmaster) {
			continue
		}
		cpu, _ := usage.CPU(pid) // nothing, if it has ended since
		peak, _ := usage.PeakMiB(pid)
		user, _ := strconv.ParseFloat(fields[pastUser], 64)
		system, _ := strconv.ParseFloat(fields[pastSystem], 64)
		seconds, mib = seconds+cpu.Seconds()+(user+system)/ticksPerSecond, max(mib, peak)
	}
	if seconds == 0 {
		return 0, 0, fmt.Errorf("/proc shows no CPU time for PostgreSQL's process %d", postmaster)
	}
	return seconds, mib, nil
}
