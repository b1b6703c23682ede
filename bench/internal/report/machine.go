package report

import (
	"os"
	"regexp"
	"runtime"
)

// A Machine is what a run's figures hold for. What Linux does not tell is empty.
type Machine struct {
	CPU    string `json:"cpu"`
	Cores  int    `json:"cores"`
	Memory string `json:"memory"`
	Kernel string `json:"kernel"`
	Go     string `json:"go"`
}

func thisMachine() Machine {
	return Machine{
		CPU:    find("/proc/cpuinfo", `model name\s*: (.*)`),
		Cores:  runtime.NumCPU(),
		Memory: find("/proc/meminfo", `MemTotal:\s*(.*)`),
		Kernel: find("/proc/sys/kernel/osrelease", `(.*)`),
		Go:     runtime.Version(),
	}
}

func find(path, pattern string) string {
	text, _ := os.ReadFile(path) // nothing matches in a file that cannot be read
	if match := regexp.MustCompile(pattern).FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return ""
}
