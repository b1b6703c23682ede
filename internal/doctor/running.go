package doctor

import (
	"cmp"
	"time"

	"github.com/logplayer/logplayer/internal/report"
	"github.com/logplayer/logplayer/internal/words"
)

// checkRunning takes over the critical problems of the config's daemon, if that runs. Only it knows of an
// entry that a target rejects, and it keeps others from reading what the log has stored of its sources.
func (e *exam) checkRunning(s subject, log *knownLog) {
	if !e.holder.isDaemon || e.Log.Embedded() && !log.locked {
		return
	}
	if e.holder.status == nil {
		s.fault("it runs, and shows its status to none of the config's credentials, so its targets and tables were not checked",
			"Ask it with a client's certificate or token: logplayer status --check")
		return
	}
	problems := report.New(e.holder.status, time.Now()).Critical()
	for _, p := range problems {
		s.fault(p.Summary+": "+words.Cause(p.Cause), cmp.Or(words.Sentences(words.Remedy(p.Cause), p.Advice), "To see more: logplayer status"))
	}
	if len(problems) == 0 {
		s.ok("it runs, and has no critical problem")
	}
}
