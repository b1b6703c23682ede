package doctor

import (
	"fmt"
	"slices"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/ops/coverage"
)

func checkCoverage(s exam.Report, targets []config.Target) {
	if len(targets) == 0 {
		s.Warn("there is no target, so this daemon delivers nothing", "Add one under `targets` or with --target, unless other daemons deliver this log")
		return
	}
	takesOthers := false
	for _, g := range coverage.OfPatterns(config.Selectors(targets)) {
		takesOthers = takesOthers || slices.Contains(g.Patterns, "*")
		switch {
		case g.Gaps != "":
			s.Warn(fmt.Sprintf("no target takes %s of %s", g.Gaps, g.Tables()),
				"Add a target for each, or correct a `partition`, unless another daemon delivers them")
		case g.GaveUp:
			s.Warn("the partitions of "+g.Tables()+" are too intricate to tell whether all have a target", "Use fewer different divisors")
		default:
			s.OK("each partition of %s has a target", g.Tables())
		}
	}
	if !takesOthers {
		s.OK("other tables go to no target")
	}
}
