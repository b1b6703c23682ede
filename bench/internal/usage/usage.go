// Package usage asks Linux what a process has used.
package usage

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// CPU returns the time that all threads of the process have run.
func CPU(pid int) (time.Duration, error) {
	// This is the clock that clock_getcpuclockid(3) names. /proc counts only in steps of 10 ms.
	var t unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|2), &t); err != nil {
		return 0, fmt.Errorf("cannot read the CPU time of process %d: %w", pid, err)
	}
	return time.Duration(t.Nano()), nil
}

// PeakMiB returns the most that the process has had resident since it began, or since ResetPeak.
func PeakMiB(pid int) (float64, error) {
	kib, err := field(pid, "status", "VmHWM:")
	return kib / 1024, err
}

// ResetPeak brings the peak down to what is resident now.
func ResetPeak(pid int) error {
	return os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0)
}

// BytesRead returns what the process has read from files and sockets, cached or not.
func BytesRead(pid int) (float64, error) { return field(pid, "io", "rchar:") }

func field(pid int, file, name string) (float64, error) {
	path := fmt.Sprintf("/proc/%d/%s", pid, file)
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(text)) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == name {
			return strconv.ParseFloat(words[1], 64)
		}
	}
	return 0, fmt.Errorf("%s has no %s", path, name)
}
