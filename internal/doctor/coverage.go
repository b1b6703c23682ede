package doctor

import (
	"fmt"
	"slices"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/coverage"
)

func checkCoverage(s subject, targets []config.Target) {
	if len(targets) == 0 {
		s.warn("there is no target, so this daemon delivers nothing", "Add one under `targets` or with --target, unless other daemons deliver this log")
		return
	}
	takesOthers := false
	for _, g := range coverage.OfPatterns(config.Selectors(targets)) {
		takesOthers = takesOthers || slices.Contains(g.Patterns, "*")
		switch {
		case g.Gaps != "":
			s.warn(fmt.Sprintf("no target takes %s of %s", g.Gaps, g.Tables()), "Add a target for each, or correct a `partition`, unless another daemon delivers them")
		case g.GaveUp:
			s.warn("the partitions of "+g.Tables()+" are too intricate to tell whether all have a target", "Use fewer different divisors")
		default:
			s.ok("each partition of %s has a target", g.Tables())
		}
	}
	if !takesOthers {
		s.ok("other tables go to no target")
	}
}
