// Package doctor implements `logplayer doctor`. It checks a config against the machine, the log and the stores, so that
// an operator finds faults before the daemon does. It changes nothing. Each source and target is checked by its own
// connector.
package doctor

import (
	"context"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector/exam"
)

// Examine runs every check.
func Examine(ctx context.Context, c config.Config) []exam.Finding {
	e := &checker{Config: c, seen: map[any]bool{}, stores: map[string]string{}, sourceTables: map[string][]string{}}
	defer e.close()
	var found []exam.Finding
	about := exam.Report{Found: &found}.About

	about("config").OK("it is well formed, with %s", words.Count(len(c.Targets), "target"))
	log := e.findLog(ctx)
	e.checkPorts(ctx, about("listen"), about("http"), log)
	for _, l := range c.Listeners() {
		e.checkListener(about(l.Key), l)
	}
	e.checkRegistry(ctx, about("kafka"))
	e.checkData(about("data"))
	e.checkServerTLS(about("tls"))
	e.checkTokens(about("tokens"))
	found = append(found, log.findings...)
	for _, src := range c.Sources {
		e.checkSource(ctx, about("source "+src.Name), src, log)
	}
	found = append(found, e.checkTargets(ctx, log)...)
	checkCoverage(about("partitions"), c.Targets)
	e.checkRunning(about("daemon"), log)
	return found
}

// ConfigFailure returns the finding for a config that could not be read.
func ConfigFailure(err error) []exam.Finding {
	var found []exam.Finding
	exam.Report{Subject: "config", Found: &found}.Failed(err, "Correct that, and run doctor again for the other checks")
	return found
}

// A checker holds what the checks of one run share.
type checker struct {
	config.Config
	portOwner    portOwner
	seen         map[any]bool        // credentials that have been checked; many targets may share them
	sourceTables map[string][]string // the names in the log of each source's
	stores       map[string]string   // each source's store identity, if it has one
	closers      []func() error
}

func (e *checker) close() {
	for _, f := range e.closers {
		_ = f() // connections that were only asked questions
	}
}
