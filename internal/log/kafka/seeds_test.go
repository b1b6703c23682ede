//go:build kafka

package kafka

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// silentAddr returns an address at which the kernel takes connections, and nobody reads them.
func silentAddr(t *testing.T) string {
	listener := check.Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	return listener.Addr().String()
}

func TestASilentSeedIsPassedOver(t *testing.T) {
	const topic = "silent"
	write(t, open(t, cluster.Addrs(), topic)) // a broker is slow the first time, which must not count below
	for _, seeds := range []string{silentAddr(t) + "," + cluster.Addrs(), cluster.Addrs() + "," + silentAddr(t) + "," + silentAddr(t)} {
		l, began := open(t, seeds, topic), time.Now()
		term := write(t, l)
		entry := check.Must(span.NewTransaction(span.Put("t", nil, nil)))
		check.OK(t, term.Sync(check.Must(term.Append([]span.Transaction{entry}, func(uint64) []wal.Note {
			return []wal.Note{{Key: txlog.NameNote, Value: []byte("main")}}
		}))))
		// A client that waits for a silent seed gives up after ten seconds.
		if took := time.Since(began); took > 9*time.Second {
			t.Errorf("the first commit took %v", took)
		}
		t.Logf("the first commit took %v", time.Since(began))
		failures := 0
		for range 20 {
			for _, err := range l.Read(t.Context(), span.Position{}, term.Info().End.Index(), nil) {
				if err != nil {
					failures++
				}
			}
		}
		check.Equal(t, failures, 0)
	}
}

func TestSeedsThatAreAllSilentAreNamed(t *testing.T) {
	seeds := silentAddr(t) + "," + silentAddr(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err := open(t, seeds, "unreached").Describe(ctx, 0)
	check.Error(t, err, seeds, "no broker answers")
}
