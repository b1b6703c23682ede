//go:build kafka

package kafka

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/kafkatest"
)

var faultRounds = flag.Int("fault-rounds", 1, "how often the history test makes each kind of fault")

// routedDaemons each reach the brokers by routes of their own.
const routedDaemons = 2

// A faultySite has daemons that may all write, and that can be cut off from Kafka.
type faultySite struct {
	*site
	daemons []daemon
}

// routesOf returns those of a daemon, one for each broker.
func routesOf(daemon int) (routes []*kafkatest.Route) {
	for _, b := range cluster.Brokers {
		routes = append(routes, b.Routes[1+daemon])
	}
	return routes
}

func cut(routes []*kafkatest.Route) (mend func()) {
	for _, r := range routes {
		r.Cut()
	}
	return func() {
		for _, r := range routes {
			r.Mend()
		}
	}
}

// disturbWriter makes a fault, and ends it once the other daemon has begun to write.
func (s *faultySite) disturbWriter(fault func(d daemon, number int) (end func())) {
	writer := -1
	check.Eventually(s, patience, "a writer", func() bool {
		writer = slices.IndexFunc(s.daemons, func(d daemon) bool {
			return strings.LastIndex(d.Output(), "became the log's writer") > strings.LastIndex(d.Output(), "no longer the log's writer")
		})
		return writer >= 0 && s.daemons[writer].await("a status", func(status) bool { return true }).Log.Role == "writer"
	})
	defer fault(s.daemons[writer], writer)()
	s.daemons[1-writer].becomes("writer")
}

// disturbLeader makes a fault, and ends it once Kafka has left out a replica.
func (s *faultySite) disturbLeader(fault func(*kafkatest.Broker) (end func())) {
	leader := cluster.Broker(s.partition().Leader)
	witness := cluster.Broker(leader.ID%3 + 1)
	defer s.heal()
	defer fault(leader)()
	check.Eventually(s, patience, "a replica to be left out", func() bool {
		time.Sleep(200 * time.Millisecond)
		return inSyncAt(s.Context(), witness, s.topic) < len(cluster.Brokers)
	})
}

func (s *faultySite) faults() map[string]func() {
	writer := func(fault func(daemon, int) func()) func() { return func() { s.disturbWriter(fault) } }
	leader := func(fault func(*kafkatest.Broker) func()) func() { return func() { s.disturbLeader(fault) } }
	freeze := func(pid int) func() {
		check.OK(s, syscall.Kill(pid, syscall.SIGSTOP))
		return func() { check.OK(s, syscall.Kill(pid, syscall.SIGCONT)) }
	}
	return map[string]func(){
		"the writer's freeze":    writer(func(d daemon, _ int) func() { return freeze(d.Pid()) }),
		"the writer's partition": writer(func(_ daemon, number int) func() { return cut(routesOf(number)) }),
		"the writer's kill, with a batch on its way": writer(func(d daemon, number int) func() {
			mend := cut(routesOf(number))
			time.Sleep(100 * time.Millisecond) // in which producers append
			d.Kill()
			return func() {
				mend()
				check.OK(s, d.Start(s.Context()))
			}
		}),
		"the leader's freeze":                      leader(func(b *kafkatest.Broker) func() { return freeze(b.Pid()) }),
		"the leader's partition from its replicas": leader(func(b *kafkatest.Broker) func() { return cut(b.Routes[:1]) }),
		"the leader's kill": leader(func(b *kafkatest.Broker) func() {
			b.Kill()
			return func() { check.OK(s, b.Start()) }
		}),
	}
}

func TestProducersAndReadersSeeOneLogThroughFaults(t *testing.T) {
	s := &faultySite{site: newSite(t)}
	for i := range routedDaemons {
		var addrs []string
		for _, r := range routesOf(i) {
			addrs = append(addrs, r.Addr)
		}
		s.daemons = append(s.daemons, s.start(fmt.Sprintf("url: 'kafka://%s/%s',", strings.Join(addrs, ","), s.topic), ""))
	}
	player := s.start("writer: false,", "")

	const producers = 12
	h := &history{reads: map[string][]seen{}}
	var producing, reading errgroup.Group
	stop, stopProducers := context.WithCancel(t.Context())
	defer stopProducers()
	for i := range producers {
		name := strconv.Itoa(i)
		p := s.producer([]string{"", "named-" + name}[i%2], s.daemons...)
		producing.Go(func() error { return h.produce(t.Context(), stop, p, name, 1+i%3*4) })
	}
	following, stopReaders := context.WithCancel(t.Context())
	defer stopReaders()
	for _, d := range append(slices.Clip(s.daemons), player) {
		reading.Go(func() error { return h.read(following, d.Addr, d.Addr, true) })
	}

	flows := func(after string) {
		since := time.Now()
		check.Eventually(t, patience, "appends after "+after, func() bool {
			time.Sleep(100 * time.Millisecond)
			return h.acknowledgedSince(since) == producers
		})
		t.Logf("all producers flow %v after %s", time.Since(since).Round(time.Millisecond), after)
	}
	flows("the start")
	faults := s.faults()
	for range *faultRounds {
		names := slices.Collect(maps.Keys(faults))
		rand.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		for _, name := range names {
			faults[name]()
			flows(name)
		}
	}

	stopProducers()
	check.OK(t, producing.Wait())
	player.wait()
	check.OK(t, h.read(t.Context(), "last", s.start("writer: false,", "targets: []").Addr, false))
	stopReaders()
	check.OK(t, reading.Wait())
	check.OK(t, h.violation("last"))
	delivered := 0
	for i := range producers {
		delivered += s.count(strconv.Itoa(i))
	}
	check.Equal(t, []int{delivered, len(h.reads)}, []int{len(h.reads["last"]), routedDaemons + 2})
	t.Logf("%d entries in %d appends", delivered, len(h.appends))
}

// inSyncAt asks one broker how many replicas are in sync, since another may be frozen. If that fails, it says all.
func inSyncAt(ctx context.Context, b *kafkatest.Broker, topic string) int {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	response, err := request.RequestWith(ctx, cluster.Client.Broker(int(b.ID)))
	if err != nil {
		return len(cluster.Brokers)
	}
	return len(response.Topics[0].Partitions[0].ISR)
}
