package scale

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/bench/internal/clock"
	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/usage"
	"github.com/logplayer/logplayer/internal/base/retry"
)

// resumeSeconds is how long appends may pause, beyond Kafka's own election.
const resumeSeconds = 10

// failover kills the writer of a new log, then that of the long one, and then the long one's leader.
func (r *run) failover(ctx context.Context, long *rig) error {
	err := r.withTopic(ctx, long.cluster, "short", func(short *rig) error { return r.killWriter(ctx, short) })
	if err == nil {
		err = r.killWriter(ctx, long)
	}
	if err == nil {
		err = r.killLeader(ctx, long)
	}
	return err
}

func (r *run) killWriter(ctx context.Context, g *rig) error {
	standby, err := g.addStandby(ctx)
	if err != nil {
		return err
	}
	killed, resumed, err := r.outage(ctx, g, g.writer.Kill)
	if err != nil {
		return fmt.Errorf("after the kill of the %s log's writer: %w", g.topic, err)
	}
	g.writer = standby
	r.pause(fmt.Sprintf("Writer's kill to appends, %s log of %.0f MB", g.topic, g.gigabytes()*gigabyte/megabyte), resumed-killed, report.Under(resumeSeconds))
	return nil
}

func (r *run) killLeader(ctx context.Context, g *rig) error {
	if _, err := g.addStandby(ctx); err != nil { // as in service, where the kill may move the writer too
		return err
	}
	leader, err := g.leader(ctx, g.cluster.Brokers[0].ID)
	if err != nil {
		return err
	}
	witness := leader%brokers + 1
	var elected, killed, resumed time.Duration
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		for {
			next, err := g.leader(ctx, witness)
			elected = clock.Now()
			if err != nil || next >= 0 && next != leader {
				return err
			}
			if err := retry.Sleep(ctx, pollEvery, nil); err != nil {
				return err
			}
		}
	})
	group.Go(func() (err error) {
		killed, resumed, err = r.outage(ctx, g, g.cluster.Broker(leader).Kill)
		return err
	})
	if err := group.Wait(); err != nil {
		return fmt.Errorf("after the kill of the partition's leader: %w", err)
	}
	r.pause("Leader's kill to Kafka's new leader", elected-killed, report.Bound{})
	r.pause("Kafka's new leader to appends", max(resumed-elected, 0), report.Under(resumeSeconds))
	return nil
}

// leader asks one broker which leads the log's partition. With none, that is -1.
func (g *rig) leader(ctx context.Context, broker int32) (int32, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &g.topic}}
	response, err := request.RequestWith(ctx, g.cluster.Client.Broker(int(broker)))
	if err != nil {
		return 0, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return 0, fmt.Errorf("broker %d does not have topic %s with one partition", broker, g.topic)
	}
	return response.Topics[0].Partitions[0].Leader, nil
}

// outage paces a load through a kill. Appends have resumed when the first one that was sent after the
// process's end is acknowledged. It returns once the shards have everything, once and in order.
func (r *run) outage(ctx context.Context, g *rig, kill func()) (killed, resumed time.Duration, err error) {
	if err := g.load.Warm(ctx, r.Warm); err != nil {
		return 0, 0, err
	}
	var next uint64
	_, err = g.load.Paced(ctx, r.Rate, func(sent int) bool {
		if sent == r.count(r.Margin) {
			killed, next = clock.Now(), g.producer.sent+1
			kill()
		}
		if next == 0 {
			return true
		}
		at, ok := g.producer.acknowledged(next)
		resumed = at
		return !ok || clock.Now() < at+r.Margin
	})
	return killed, resumed, err
}

func (r *run) pause(name string, d time.Duration, must report.Bound) {
	r.New("failover", name, "s").Add(usage.Usage{}, d.Seconds())
	r.Judge(report.Row{Name: name, Figure: d.Seconds(), Unit: "s", Must: must})
}
