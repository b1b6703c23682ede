//go:build tla

package tla

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestDeliveryTraces(t *testing.T) {
	t.Parallel()
	var traces []trace
	for seed := range uint64(8) {
		traces = append(traces, recordDelivery(t, seed+1, 400, false))
	}
	validate(t, "DeliveryTrace", traces).expectPass(t, []string{
		"fetching completed", "live span kept in recovery", "live span dropped", "push of an old term",
		"several in flight", "marker committed", "stale span", "gap", "foreign span", "span cut", "refusal",
		"answer ahead of fetcher", "halt past the end", "halt before the base", "halt on another timeline",
		"late commit", "shard restored", "fed by two timelines", "hold moved back", "unsynced entry lost", "trimmed",
		"CrashPlayer", "LoseConnection", "CrashShard", "RestoreShard", "RestartLog", "RestoreLog", "Probe", "AtRest",
	})
}

func TestMoveTraces(t *testing.T) {
	t.Parallel()
	var traces []trace
	for seed := range uint64(6) {
		traces = append(traces, recordDelivery(t, seed+1, 400, true))
	}
	validate(t, "MovesTrace", traces).expectPass(t, []string{
		"rejection", "skip", "seek forwards", "seek back", "reseed", "move refused", "late move", "move under another's spans",
		"delivered after a skip", "delivered after a seek", "hold set for a move",
	})
}

func TestProducerTraces(t *testing.T) {
	t.Parallel()
	var traces []trace
	for seed := range uint64(8) {
		traces = append(traces, recordProducers(t, seed+1, 150))
	}
	validate(t, "ProducersTrace", traces).expectPass(t, producerWitnesses)
}

func TestDeliveryTraceWithRepeatedEffect(t *testing.T) {
	t.Parallel()
	expectRejection(t, "DeliveryTrace", recordDelivery(t, 1, 200, false), "Commit", func(seen record) bool {
		store := seen["store"].(record)
		effects := store["effects"].(tuple)
		if len(effects) == 0 {
			return false
		}
		store["effects"] = append(effects, effects[len(effects)-1])
		return true
	})
}

func TestProducerTraceWithFalseAcknowledgement(t *testing.T) {
	t.Parallel()
	expectRejection(t, "ProducersTrace", recordProducers(t, 1, 150), "Hear", func(seen record) bool {
		outbox := seen["process"].(tuple)
		acknowledged, last := outbox[2], outbox[3]
		outbox[2] = last
		return acknowledged != last
	})
}

// expectRejection corrupts the last event of an action that it can, and requires TLC to follow the
// trace exactly as far as that event.
func expectRejection(t *testing.T, module string, events trace, action string, corrupt func(seen record) bool) {
	t.Helper()
	for i, e := range slices.Backward(events) {
		if e["action"] == action && corrupt(e["seen"].(record)) {
			r := validate(t, module, []trace{events})
			r.expect(t, exitDeadlock, "Deadlock reached")
			if got := r.last(`/\\ step = (\d+)`); got != strconv.Itoa(i+1) {
				t.Fatalf("TLC stopped at event %s, but the corrupted one is %d", got, i+1)
			}
			return
		}
	}
	t.Fatalf("the trace has no %s to corrupt", action)
}

// validate has TLC follow the traces. An event that the spec does not allow is a deadlock.
func validate(t *testing.T, module string, traces []trace) result {
	t.Helper()
	var text strings.Builder
	var names []string
	events := 0
	text.WriteString("---- MODULE Recorded ----\n")
	for i, recorded := range traces {
		lines := make([]string, len(recorded))
		for j, e := range recorded {
			lines[j] = format(e)
		}
		names, events = append(names, fmt.Sprint("Trace", i+1)), events+len(recorded)
		fmt.Fprintf(&text, "%s == <<\n%s\n>>\n", names[i], strings.Join(lines, ",\n"))
	}
	fmt.Fprintf(&text, "Traces == <<%s>>\n====\n", strings.Join(names, ", "))
	t.Logf("%d events in %d traces", events, len(traces))

	r := job{module, config(t, module), map[string]string{"Recorded": text.String()}}.run(t)
	if r.exit == exitDeadlock {
		which, _ := strconv.Atoi(r.last(`/\\ trace = (\d+)`))
		step, _ := strconv.Atoi(r.last(`/\\ step = (\d+)`))
		t.Logf("the spec does not allow event %d of trace %d: %s", step, which, format(traces[which-1][step-1]))
	}
	return r
}
