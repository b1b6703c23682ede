package delivery

import (
	"context"
	"fmt"

	"github.com/logplayer/logplayer/bench/internal/kafka"
	"github.com/logplayer/logplayer/bench/internal/nats"
	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/system"
)

// peerSeries are nil for a peer that is left out.
type peerSeries struct{ kafkaSyncing, kafkaDefault, natsSyncing, natsDefault *report.Series }

// enterPeers readies the peers for a shape, and enters each both syncing and at its default.
func (r *run) enterPeers(ctx context.Context, shape system.Shape, enter func(system.System) *report.Series) (p peerSeries, err error) {
	if r.Kafka != "" {
		if err := r.warmKafka(ctx, shape); err != nil {
			return p, fmt.Errorf("warming Kafka: %w", err)
		}
		p.kafkaSyncing, p.kafkaDefault = enter(r.broker.System(true)), enter(r.broker.System(false))
	}
	if r.NATS != "" {
		p.natsSyncing, p.natsDefault = enter(nats.System(r.NATS, true)), enter(nats.System(r.NATS, false))
	}
	return p, nil
}

func (r *run) warmKafka(ctx context.Context, shape system.Shape) (err error) {
	if r.broker == nil {
		r.broker, err = kafka.Start(ctx, r.Kafka, r.Dir)
		if err != nil {
			return err
		}
	}
	// What warms a JVM is the number of calls, and it makes more of them while it does not sync.
	for _, syncs := range []bool{false, true} {
		share := r.WarmJVM * 4 / 5
		if syncs {
			share = r.WarmJVM / 5
		}
		err := r.broker.System(syncs).Run(ctx, r.Dir, shape, func(s *system.Session) error {
			if !shape.Bulk {
				return s.Load().Warm(ctx, share)
			}
			// The loops over records grow hot far sooner than the code of a commit.
			_, err := s.Load().Flood(ctx, share/10)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) stopKafka() (err error) {
	if r.broker != nil {
		err, r.broker = r.broker.Stop(), nil
	}
	return err
}
