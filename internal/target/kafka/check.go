package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/span"
)

// Check takes no transactional id, so it cannot disturb a daemon.
func (t *Target) Check(ctx context.Context, e *connector.TargetExam) {
	s, err := t.OpenStore(exam.Quiet)
	if err != nil {
		e.Failed(err, "")
		return
	}
	defer s.Close()
	v, err := s.look(ctx, e.Log)
	if err == nil {
		_, err = s.reader.phase(ctx, e.Log)
	}
	if err == nil {
		err = s.checkTopics(ctx, e, v)
	}
	if err != nil {
		e.Failed(t.URL.Explain(err), "")
		return
	}
	for _, seed := range s.cluster.UnreachableSeeds(ctx) {
		e.Warn("no broker answers at "+seed+", so the other addresses are used", "Start that broker, or take its address out of the url")
	}
	if mark := s.ExplainMark(v.position, e.Log, e.Name); mark != nil {
		e.Failed(fmt.Errorf("it would halt: %w", mark), "")
		return
	}
	e.CheckPosition(v.position, func() (span.Position, error) { return s.Position(ctx, e.Log) })
}

// checkTopics looks at the topics that have been written, and at those of the sources' tables.
func (s *Store) checkTopics(ctx context.Context, e *connector.TargetExam, v view) error {
	owners := map[string]string{}
	for key, c := range v.claims {
		owners[c.Topic] = key.Table
	}
	written := maps.Clone(owners)
	if !s.hasTopicPerTable() {
		owners[s.URL.Topic] = ""
	}
	for i := 0; s.hasTopicPerTable() && i < len(e.CopiedTables); i++ {
		if err := s.checkName(e.CopiedTables[i], owners); err != nil {
			e.Fault(err.Error(), renameRemedy)
		}
	}
	names := append(slices.Sorted(maps.Keys(owners)), s.stateTopic())
	topics, err := s.describe(ctx, names...)
	if err != nil {
		return err
	}
	var missing, gone, lone, small []string
	for _, name := range names {
		t := topics[name]
		if _, wasWritten := written[name]; t == nil && wasWritten {
			gone = append(gone, name)
		} else if t == nil {
			missing = append(missing, name)
		}
		if t != nil && t.replicas == 1 {
			lone = append(lone, name)
		}
		if t != nil && t.maxBatch < limit.Entry && name != s.stateTopic() {
			small = append(small, name)
		}
	}
	warn := func(names []string, text, remedy string) {
		if len(names) > 0 {
			e.Warn(fmt.Sprintf(text, someTopics(names)), remedy)
		}
	}
	warn(gone, "it has written %s, which Kafka no longer has", "It halts at the next record for one. To write all tables again: logplayer target reseed "+words.Arg(e.Name))
	warn(lone, "Kafka has one replica of %s and does not sync, so a power cut may lose records or repeat them", "Reassign topics to three brokers")
	warn(small, "an entry may be larger than a record of %s", fmt.Sprintf("The target halts at such a record. To prevent that, set max.message.bytes to %d", newTopicBatch))
	if len(missing) > 0 {
		if err := s.create(ctx, s.dataPlan(), true, missing[:min(len(missing), topicsAtOnce)]...); err != nil {
			return err
		}
		e.OK("it will make %s", someTopics(missing))
	}
	if state := topics[s.stateTopic()]; state != nil {
		if err := state.checkStatePolicy(); err != nil {
			return err
		}
	}
	return s.checkRights(ctx, slices.Collect(maps.Keys(topics)))
}

func someTopics(names []string) string {
	if len(names) == 1 {
		return "topic " + names[0]
	}
	return fmt.Sprintf("topic %s and %d more", names[0], len(names)-1)
}

func (s *Store) checkRights(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	request := kmsg.NewPtrMetadataRequest()
	request.IncludeTopicAuthorizedOperations = true
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	response, err := request.RequestWith(ctx, s.client)
	if err != nil {
		return err
	}
	for _, t := range response.Topics {
		// A broker that does not say has only the sign's bit set.
		if t.Topic != nil && t.AuthorizedOperations >= 0 && t.AuthorizedOperations&(1<<kmsg.ACLOperationWrite) == 0 {
			return fmt.Errorf("cannot write topic %s: %w", *t.Topic, kerr.TopicAuthorizationFailed)
		}
	}
	return nil
}
