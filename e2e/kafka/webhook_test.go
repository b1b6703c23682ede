//go:build kafka

package kafka

import (
	"fmt"
	"net/http"
	"strconv"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/webhooktest"
)

func TestOnlyTheWriterFeedsAWebhook(t *testing.T) {
	t.Parallel()
	s, receiver := newSite(t), webhooktest.Start(t)
	// With two, each sees the other's notes pass.
	targets := fmt.Sprintf("targets: [{name: hook, url: '%s', secrets: [{file: %s}]}, {name: idle, url: '%[1]s/idle', tables: [none]}]", receiver.URL, receiver.SecretFile)
	first := s.start("", targets).becomes("writer")
	second := s.start("", targets).becomes("standby")
	p := s.producer("p", first, second)
	s.add(p, 20)
	first.wait()
	check.Equal(t, []int{len(receiver.Events()), receiver.Repeats()}, []int{20, 0})

	second.await("a webhook on standby", func(s status) bool { return s.Targets[0].State == "standby" })
	second.run("status", "--check")
	for _, args := range [][]string{{"wait"}, {"target", "seek", "hook", "latest"}} {
		output, _ := run("", append(args, "--addr", second.Addr)...)
		check.Contains(t, output, "target hook is fed by the log's writer", first.Addr)
	}

	// A note takes an index too, and passing that must not cause another.
	var last uint64
	still := 0
	first.await("the log to fall still", func(s status) bool {
		still++
		if s.Log.Last != last || s.Targets[0].GetPending() > 0 {
			last, still = s.Log.Last, 0
		}
		return still == 10
	})

	// The writer dies when the receiver has an event, and the log does not say so.
	hasEvent, killed := make(chan struct{}), make(chan struct{})
	receiver.Answer(func(webhooktest.Request) int {
		select {
		case hasEvent <- struct{}{}:
			<-killed
		case <-killed:
		}
		return http.StatusOK
	})
	s.add(p, 1)
	<-hasEvent
	first.Kill()
	close(killed)
	s.add(p, 9)
	second.wait()
	for i, value := range receiver.Values() {
		check.Equal(t, value, strconv.Itoa(i))
	}
	check.Equal(t, []int{len(receiver.Events()), receiver.Repeats()}, []int{30, 1})

	output, _ := run("", "doctor", "--config", s.config("", targets))
	check.Contains(t, output, "which is on the log")
	output, _ = run("", "doctor", "--config", s.config("writer: false, ", targets))
	check.Contains(t, output, "which this daemon only plays")
}
