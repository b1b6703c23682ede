package doctor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/log/kafka"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/source"
)

// shortRetention is about a weekend. With less, a target that fails on a Friday evening may lose entries before anyone
// fixes it.
const shortRetention = 72 * time.Hour

// openKafkaLog checks the cluster and its topics. It returns nil if there is no log to read.
func (e *checker) openKafkaLog(ctx context.Context, s exam.Report, known *logInfo) txlog.Log {
	if err := e.StrandedLog(); err != nil {
		s.Warn(problem.Split(err))
	}
	cluster, err := kafka.Open(e.Log.KafkaOptions(exam.Quiet))
	if err != nil {
		s.Failed(err, "")
		return nil
	}
	e.closers = append(e.closers, cluster.Close)
	log, state, err := cluster.Topics(ctx)
	if err != nil {
		s.Fault(fmt.Sprintf("cannot reach %v: %v", e.Log.Kafka, err), "Check the brokers' addresses, log.tls and log.sasl")
		return nil
	}
	if err := kafka.CheckTopics(log, state); err != nil {
		s.Failed(err, "")
		return nil
	}
	for _, seed := range cluster.UnreachableSeeds(ctx) {
		s.Warn("no broker answers at "+seed+", so the other addresses are used", "Start that broker, or take its address out of log.url")
	}
	if !e.Log.PlaysOnly {
		if err := cluster.CheckCoordinators(ctx); err != nil {
			s.Fault(err.Error(), "Grant its user that right, or start as many brokers as Kafka's own topics need")
		}
	}
	usable := true
	for _, t := range []kafka.Topic{log, state} {
		if t.Partitions == 0 {
			e.checkMissingTopic(ctx, s, cluster, t.Name)
			continue
		}
		checkReplicas(s, t)
		switch err := cluster.CheckTopicRights(ctx, t.Name, !e.Log.PlaysOnly); {
		case errors.Is(err, kafka.ErrRightsUnknown):
			s.Warn(err.Error(), "Check that it may read and write the topic")
		case err != nil:
			s.Fault(err.Error(), "Grant its user that right")
			usable = false
		}
	}
	known.absent = log.Partitions == 0
	if known.absent || !usable {
		return nil
	}
	e.checkRetention(s, log)
	checkSizes(s, log, state)
	if !e.checkState(ctx, s, cluster, known) || state.Partitions == 0 {
		return nil
	}
	return cluster
}

func (e *checker) checkMissingTopic(ctx context.Context, s exam.Report, cluster *kafka.Log, name string) {
	if e.Log.PlaysOnly {
		s.Fault("topic "+name+" does not exist, and with log.writer set to false this daemon does not make it",
			"Start the log's writer, or correct log.url")
		return
	}
	replicas, err := cluster.ReplicasFor(ctx, name)
	switch text := fmt.Sprintf("topic %s does not exist yet, and its writer will make it with %s", name, words.Count(replicas, "replica")); {
	case err != nil:
		s.Failed(err, "Make it yourself, or grant its user the right to")
	case replicas < 3:
		s.Warn(text, "For a log that outlasts a broker, give it three")
	default:
		s.OK("%s", text)
	}
}

func checkSizes(s exam.Report, log, state kafka.Topic) {
	const raise = "For the usual 16 MiB, set its max.message.bytes to 16778240"
	if size := log.MaxEntry(); size < limit.Entry {
		s.Warn(fmt.Sprintf("topic %s limits an entry to %s", log.Name, limit.Size(size)), raise)
	}
	if state.Partitions == 0 {
		return
	}
	if size := state.MaxEntry(); size < limit.Entry {
		s.Warn(fmt.Sprintf("topic %s limits a schema or a source's state to %s", state.Name, limit.Size(size)), raise)
	}
	if size := state.Number("segment.bytes"); size > 128<<20 {
		s.Warn(fmt.Sprintf("topic %s has segments of %s, and a standby reads the newest whole before it takes over", state.Name, limit.Size(size)),
			"Set its segment.bytes to 33554432")
	}
}

// checkState loads the state as the next writer would, and reports whether that works.
func (e *checker) checkState(ctx context.Context, s exam.Report, cluster *kafka.Log, known *logInfo) bool {
	notes, err := cluster.CheckState(ctx)
	var w *writer.Writer
	if err == nil {
		w, err = writer.OpenTerm("", readOnlyTerm{notes})
	}
	if err != nil {
		s.Failed(err, "Run doctor again once Kafka serves both topics")
		return false
	}
	known.absent = len(notes) == 0
	for _, c := range e.Sources {
		stored, err := source.ReadStored(w, c)
		if err != nil {
			s.Failed(err, "Run the release that wrote the log")
			return false
		}
		known.sources[c.Name] = stored
	}
	if err := e.readPositions(w, known); err != nil {
		s.Failed(err, "Run the release that wrote the log")
		return false
	}
	return true
}

func checkReplicas(s exam.Report, t kafka.Topic) {
	switch needed := int(t.Number("min.insync.replicas")); {
	case t.Config["unclean.leader.election.enable"] == "true":
		s.Fault(fmt.Sprintf("topic %s allows unclean elections, which lose acknowledged entries", t.Name),
			"Set its unclean.leader.election.enable to false")
	case t.InSync < min(needed, t.Replicas):
		s.Fault(fmt.Sprintf("topic %s has %d of its %d replicas in sync and needs %d, so it takes no appends", t.Name, t.InSync, t.Replicas, needed),
			"Start its brokers")
	case t.Replicas == 1:
		s.Warn(fmt.Sprintf("topic %s has one replica, and Kafka does not sync, so a power cut loses acknowledged entries", t.Name),
			"Reassign it to three brokers")
	case needed < 2:
		s.Fault(fmt.Sprintf("topic %s has min.insync.replicas=%d, so an entry that only one broker has may be acknowledged", t.Name, needed),
			"Set that to 2")
	case t.InSync <= needed:
		s.Warn(fmt.Sprintf("topic %s has %d of its %d replicas in sync and needs %d, so one more failure stops appends",
			t.Name, t.InSync, t.Replicas, needed),
			"Keep three replicas running, with min.insync.replicas at 2")
	default:
		s.OK("topic %s has %d replicas in sync, and needs %d", t.Name, t.InSync, needed)
	}
}

func (e *checker) checkRetention(s exam.Report, log kafka.Topic) {
	age, bytes := log.Number("retention.ms"), log.Number("retention.bytes")
	kept := "for ever"
	if age >= 0 && age < 1<<43 {
		kept = "for " + (time.Duration(age) * time.Millisecond).String()
	}
	if bytes >= 0 {
		kept += ", up to " + limit.Size(bytes)
	}
	switch text := fmt.Sprintf("topic %s keeps entries %s, whether or not targets have them", log.Name, kept); {
	case log.Config["retention.ms"] == "" || log.Config["retention.bytes"] == "":
		s.Warn("the broker does not say how long topic "+log.Name+" keeps entries", "Check that its retention outlasts a target's outage")
	case e.Log.Retain != 0 && e.Log.Retain.Milliseconds() != age, e.Log.MaxBytes != 0 && e.Log.MaxBytes != bytes:
		s.Warn(text+", and the config says otherwise",
			"log.retain and log.max_bytes count only when the topic is made. Change its retention.ms and retention.bytes")
	case age >= 0 && age < shortRetention.Milliseconds():
		s.Warn(text, "A target that is down for longer halts. Raise its retention.ms")
	default:
		s.OK("%s", text)
	}
}
