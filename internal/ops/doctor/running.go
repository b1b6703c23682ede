package doctor

import (
	"cmp"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/ops/report"
)

// checkRunning reports the critical problems of the config's daemon, if it is running. Only the daemon knows of an
// entry that a target rejects, and its lock keeps doctor from reading the sources' stored state.
func (e *checker) checkRunning(s exam.Report, log *logInfo) {
	if !e.portOwner.isDaemon || e.Log.Embedded() && !log.locked {
		return
	}
	if e.portOwner.status == nil {
		s.Fault("it runs, and shows its status to none of the config's credentials, so its targets and tables were not checked",
			"Ask it with a client's certificate or token: logplayer status --check")
		return
	}
	problems := report.New(e.portOwner.status, time.Now()).Critical()
	for _, p := range problems {
		s.Fault(p.Summary+": "+strings.TrimSuffix(p.Cause, ". "+p.Remedy), cmp.Or(words.Sentences(p.Remedy, p.Advice), "To see more: logplayer status"))
	}
	if len(problems) == 0 {
		s.OK("it runs, and has no critical problem")
	}
}
