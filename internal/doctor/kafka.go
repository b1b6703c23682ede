package doctor

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/daemon"
	"github.com/logplayer/logplayer/internal/kafkalog"
	"github.com/logplayer/logplayer/internal/limit"
	"github.com/logplayer/logplayer/internal/txlog"
	"github.com/logplayer/logplayer/internal/words"
)

// shortRetention is less than a target that fails on a Friday evening needs.
const shortRetention = 72 * time.Hour

// reachKafka returns nil if there is no log to read.
func (e *exam) reachKafka(ctx context.Context, s subject, known *knownLog) txlog.Log {
	if err := daemon.Stranded(e.Config); err != nil {
		text, remedy, _ := strings.Cut(err.Error(), ". ")
		s.warn(text, remedy)
	}
	kafka, err := kafkalog.Open(e.Log.KafkaOptions(quiet))
	if err != nil {
		s.failed(err, "")
		return nil
	}
	e.closers = append(e.closers, kafka.Close)
	log, state, brokers, err := kafka.Topics(ctx)
	if err != nil {
		s.fault(fmt.Sprintf("cannot reach %v: %v", e.Log.Kafka, err), "Check the brokers' addresses, log.tls and log.sasl")
		return nil
	}
	if err := kafkalog.Unfit(log, state); err != nil {
		s.failed(err, "")
		return nil
	}
	if log.Partitions == 0 {
		known.absent = true
		if text := fmt.Sprintf("topic %s does not exist yet, and its writer will make it with %s", log.Name, words.Count(min(brokers, 3), "replica")); brokers < 3 {
			s.warn(text, "For a log that outlasts a broker, have three running when it is made")
		} else {
			s.ok("%s", text)
		}
		return nil
	}
	for _, t := range []kafkalog.Topic{log, state} {
		if t.Partitions > 0 {
			checkReplicas(s, t)
		}
	}
	e.checkRetention(s, log)
	if entry := log.MaxEntry(); entry < limit.Entry {
		s.warn(fmt.Sprintf("topic %s limits an entry to %s", log.Name, limit.Size(entry)), "For the usual 16 MiB, set its max.message.bytes to 16778240")
	}
	if state.Partitions == 0 {
		known.absent = true
		return nil
	}
	if state.Number("segment.bytes") > 128<<20 {
		s.warn(fmt.Sprintf("topic %s has segments of %s, and a standby reads the newest whole before it takes over", state.Name, limit.Size(state.Number("segment.bytes"))),
			"Set its segment.bytes to 33554432")
	}
	return kafka
}

func checkReplicas(s subject, t kafkalog.Topic) {
	switch needed := int(t.Number("min.insync.replicas")); {
	case t.Config["unclean.leader.election.enable"] == "true":
		s.fault(fmt.Sprintf("topic %s allows unclean elections, which lose acknowledged entries", t.Name), "Set its unclean.leader.election.enable to false")
	case t.InSync < min(needed, t.Replicas):
		s.fault(fmt.Sprintf("topic %s has %d of its %d replicas in sync and needs %d, so it takes no appends", t.Name, t.InSync, t.Replicas, needed), "Start its brokers")
	case t.Replicas == 1:
		s.warn(fmt.Sprintf("topic %s has one replica, and Kafka does not sync, so a power cut loses acknowledged entries", t.Name), "Reassign it to three brokers")
	case needed < 2:
		s.fault(fmt.Sprintf("topic %s has min.insync.replicas=%d, so an entry that only one broker has may be acknowledged", t.Name, needed), "Set that to 2")
	case t.InSync <= needed:
		s.warn(fmt.Sprintf("topic %s has %d of its %d replicas in sync and needs %d, so one more failure stops appends", t.Name, t.InSync, t.Replicas, needed),
			"Keep three replicas running, with min.insync.replicas at 2")
	default:
		s.ok("topic %s has %d replicas in sync, and needs %d", t.Name, t.InSync, needed)
	}
}

func (e *exam) checkRetention(s subject, log kafkalog.Topic) {
	age, bytes := log.Number("retention.ms"), log.Number("retention.bytes")
	kept := "for ever"
	if age >= 0 && age < 1<<43 {
		kept = "for " + (time.Duration(age) * time.Millisecond).String()
	}
	if bytes >= 0 {
		kept += ", up to " + limit.Size(bytes)
	}
	switch text := fmt.Sprintf("topic %s keeps entries %s, whether or not targets have them", log.Name, kept); {
	case e.Log.Retain != 0 && e.Log.Retain.Milliseconds() != age, e.Log.MaxBytes != 0 && e.Log.MaxBytes != bytes:
		s.warn(text+", and the config says otherwise", "log.retain and log.max_bytes count only when the topic is made. Change its retention.ms and retention.bytes")
	case age >= 0 && age < shortRetention.Milliseconds():
		s.warn(text, "A target that is down for longer halts. Raise its retention.ms")
	default:
		s.ok("%s", text)
	}
}
