package txlog_test

import (
	"testing"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/daemontest"
	"github.com/logplayer/logplayer/internal/testkit/txlogtest"
	"github.com/logplayer/logplayer/span"
)

// The Kafka log's run is in e2e/kafka.
func embedded(t *testing.T) txlogtest.Subject {
	d := daemontest.Start(t, "log: {max_bytes: 40MiB}")
	return txlogtest.Subject{Writer: d, Reader: d, Trim: func(uint64) {
		c := check.Must(client.New(d.Config.Listen, client.Options{}))
		defer c.Close()
		p := check.Must(c.Producer(t.Context(), client.ProducerOptions{}))
		for range 4 {
			check.Must(p.Append(t.Context(), span.Put("t", nil, make([]byte, 8<<20))))
		}
		check.OK(t, p.Close(t.Context()))
	}}
}

func TestAnEmbeddedLogKeepsTheContract(t *testing.T) { txlogtest.Run(t, embedded(t)) }

func TestARemoteLogKeepsTheContract(t *testing.T) {
	s := embedded(t)
	s.Reader = daemontest.Start(t, "log: {url: 'grpc://"+s.Writer.Config.Listen+"'}")
	txlogtest.Run(t, s)
}
