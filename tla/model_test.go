//go:build tla

package tla

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

var producerWitnesses = []string{
	"resend", "lost acknowledgement made up", "append after the connection ended", "name taken over",
	"refused for its token", "refused for lost transactions",
}

var faultWitnesses = []string{
	"fetching completed", "live span kept in recovery", "live span dropped", "push of an old term",
	"several in flight", "stale span", "gap", "foreign span", "span cut", "refusal", "late commit",
	"halt past the end", "halt on another timeline", "shard restored", "fed by two timelines", "unsynced entry lost",
}

// models has the configurations that must pass, by their name in config/.
var models = map[string]struct {
	module    string
	witnesses []string
}{
	"OneFault":  {"DeliveryModel", faultWitnesses},
	"TwoFaults": {"DeliveryModel", faultWitnesses},
	"Liveness":  {"DeliveryModel", faultWitnesses},
	"Retention": {"DeliveryModel", []string{
		"log full", "trimmed", "marker committed", "hold moved back", "halt before the base", "fetcher overtaken",
	}},
	"TwoPlayers":    {"DeliveryModel", []string{"stale span", "span cut", "answer ahead of fetcher", "refusal", "late commit"}},
	"StalledPlayer": {"DeliveryModel", []string{"stale span", "span cut", "answer ahead of fetcher"}},
	"SharedHold":    {"DeliveryModel", []string{"hold moved back", "log full", "trimmed"}},
	"TwoTargets":    {"DeliveryModel", []string{"fetching completed", "live span dropped", "late commit"}},
	"StalledTarget": {"DeliveryModel", []string{"done beside a stalled target", "marker committed", "log full", "halt before the base"}},
	"Skip":          {"MovesModel", []string{"rejection", "skip", "move under another's spans", "late commit after a move", "delivered after a skip", "span cut"}},
	"Seek": {"MovesModel", []string{
		"seek forwards", "seek back", "move under another's spans", "late commit after a move", "move refused at its own end",
		"probe finds a move back", "gap", "span cut", "refusal",
	}},
	"MovedHold": {"MovesModel", []string{
		"hold set for a move", "base passed to", "delivered after a reseed", "halt before the base",
		"trimmed past a seek that was done", "trimmed past a reseed that was done",
	}},
	"StaleSeek": {"MovesModel", []string{"base passed from", "move refused", "seek forwards", "hold set for a move"}},
	"LoneMover": {"MovesModel", []string{
		"skip", "skip not allowed", "late move", "hold set for a move", "delivered after a reseed",
		"trimmed past a seek that was unknown", "trimmed past a reseed that was unknown",
	}},
	"TwoMoves":   {"MovesModel", []string{"move from off the log", "moves land out of order", "late move", "halt on another timeline"}},
	"Committer":  {"Committer", []string{"comparison failed", "foreign span", "span cut"}},
	"Producers":  {"Producers", producerWitnesses},
	"Resends":    {"Producers", []string{"resend", "lost acknowledgement made up", "refused for lost transactions"}},
	"CopyOneRow": {"Copy", []string{"chunk waits for the stream", "row left out", "row overlaid", "truncate under a chunk", "merge after the end"}},
	"CopyAnyChange": {"Copy", []string{
		"visible out of order", "snapshots out of order", "restart waits", "row left out", "row overlaid", "row upserted",
		"row read again", "truncate under a chunk",
	}},
	"CopyMoves":    {"Copy", []string{"short chunk", "row read again", "key kept to read again", "second move", "restart waits"}},
	"CopyPruning":  {"Copy", []string{"snapshots out of order", "pruned between ranges", "row left out", "row overlaid"}},
	"CopyFallback": {"Copy", []string{"started over", "merge between copies", "key kept to read again"}},
	"KafkaElection": {"KafkaLog", []string{
		"zombie's batch lands", "zombie wins the race", "right offset in the wrong epoch", "term outlives its leader", "producer refused",
	}},
	"KafkaSaves":     {"KafkaLog", []string{"zombie's batch lands", "unsaved note read from the log"}},
	"KafkaRetention": {"KafkaLog", []string{"halt at a gap"}},
}

// A model may come to rest, which TLC would call a deadlock.
var modelFlags = []string{"-deadlock", "-lncheck", "final"}

func TestModels(t *testing.T) {
	t.Parallel()
	for name, m := range models {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			job{module: m.module, config: config(t, name)}.run(t, modelFlags...).expectPass(t, m.witnesses)
		})
	}
}

// Each case is a configuration that passes, less one rule.
func TestOmittedRules(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ rule, model, broken string }{
		{"dedup", "OneFault", "INVARIANTS ExactlyOnce"},
		{"gap check", "OneFault", "INVARIANTS ExactlyOnce"},
		{"timeline check", "OneFault", "INVARIANTS ExactlyOnce"},
		{"sync before delivery", "OneFault", "INVARIANTS ExactlyOnce"},
		{"holds", "Retention", "INVARIANTS NeverTrimmedPast"},
		{"recovery without traffic", "Liveness", "PROPERTIES EveryEntryArrives"},
		{"probes", "Liveness", "PROPERTIES EveryEntryArrives"},
		{"progress markers", "StalledTarget", "PROPERTIES AppendsGoOn"},
		{"comparison of moves", "Seek", "INVARIANTS ExactlyAlongPath"},
		{"sending once", "LoneMover", "INVARIANTS OncePerRequest"},
		{"refusal of moves", "Seek", "INVARIANTS AuditAgrees"},
		{"skip check", "LoneMover", "INVARIANTS SkipPassesOneEntry"},
		{"hold before move", "LoneMover", "INVARIANTS TrimmedPastOnlyIfExposed"},
		{"hold at the base", "StaleSeek", "INVARIANTS TrimmedPastOnlyIfExposed"},
		{"stopping the hold", "LoneMover", "INVARIANTS TrimmedPastOnlyIfExposed"},
		{"compare-and-set", "Committer", "INVARIANTS ExactlyOnce"},
		{"token check", "Producers", "INVARIANTS NoFalseAcknowledgement"},
		{"sync before acknowledgement", "Producers", "INVARIANTS NoFalseAcknowledgement"},
		{"fence", "CopyOneRow", "INVARIANTS EqualsSource"},
		{"wait at a start", "CopyOneRow", "INVARIANTS EqualsSource"},
		{"wait at a restart", "CopyOneRow", "INVARIANTS EqualsSource"},
		{"stream wins", "CopyOneRow", "INVARIANTS SimpleEqualsSource"},
		{"overlay", "CopyOneRow", "INVARIANTS EqualsSource"},
		{"merging overlays", "CopyOneRow", "INVARIANTS EqualsSource"},
		{"restart at a truncate", "CopyOneRow", "INVARIANTS EqualsSource"},
		{"stopped worker", "CopyOneRow", "INVARIANTS EqualsSource"},
		{"pruning late", "CopyPruning", "INVARIANTS EqualsSource"},
		{"old key of a move", "CopyFallback", "INVARIANTS EqualsSource"},
		{"reading again", "CopyMoves", "INVARIANTS NoMissingRow"},
		{"following a second move", "CopyMoves", "INVARIANTS EqualsSource"},
		{"keeping a moved key", "CopyFallback", "INVARIANTS EqualsSource"},
		{"progress with its rows", "CopyOneRow", "INVARIANTS NoDuplicateKey"},
		{"keys with their move", "CopyFallback", "INVARIANTS EqualsSource"},
		{"marking between copies", "CopyFallback", "INVARIANTS NoMissingRow"},
		{"staging", "CopyOneRow", "INVARIANTS OldRowsUntilEnd"},
		{"index at a change", "CopyOneRow", "INVARIANTS NoDuplicateKey"},
		{"truncate at the beginning", "CopyOneRow", "INVARIANTS SimpleEqualsSource"},
		{"offset check", "KafkaElection", "INVARIANTS NumbersRunOn"},
		{"epoch check", "KafkaElection", "INVARIANTS NumbersRunOn"},
		{"one batch at a time", "KafkaElection", "INVARIANTS NumbersRunOn"},
		{"reading back", "KafkaElection", "INVARIANTS AcknowledgedHasCounted"},
		{"checking a new leader", "KafkaElection", "INVARIANTS NumbersRunOn"},
		{"comparing epochs", "KafkaElection", "INVARIANTS NumbersRunOn"},
		{"transactional id", "KafkaSaves", "INVARIANTS NumbersRunOn"},
		{"halting at a gap", "KafkaRetention", "INVARIANTS NumbersRunOn"},
	} {
		t.Run(c.rule, func(t *testing.T) {
			t.Parallel()
			text := config(t, c.model)
			kind, name, _ := strings.Cut(c.broken, " ")
			if !regexp.MustCompile(`(?m)^` + kind + `.* ` + name + `\b`).MatchString(text) {
				t.Fatalf("%s does not check %s with the rule in place", c.model, name)
			}
			// TLC does not say which temporal property failed, so it is given only one.
			text = regexp.MustCompile(`(?m)^(INVARIANTS|PROPERTIES|ACTION_CONSTRAINT) .*\n`).ReplaceAllString(text, "") + c.broken
			text = strings.Replace(text, "Omit = {}", fmt.Sprintf("Omit = {%q}", c.rule), 1)
			r := job{module: models[c.model].module, config: text}.run(t, modelFlags...)
			if kind == "INVARIANTS" {
				r.expect(t, exitInvariant, "Invariant "+name+" is violated")
			} else {
				r.expect(t, exitTemporal, "Temporal properties were violated")
			}
			t.Logf("%s fails after %s states", name, r.last(`State (\d+): <`))
		})
	}
}
