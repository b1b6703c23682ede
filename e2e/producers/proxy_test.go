//go:build kafka

package producers

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

// A lossyProxy loses one answer to each topic's producer, and all that follow it until the daemon is killed. So each must
// send a batch again that the log has already. Kills alone seldom fall between a sync and its answer.
type lossyProxy struct {
	net.Listener

	mu sync.Mutex
	// waiting has the topics that have yet to lose an answer.
	waiting []string
}

func newLossyProxy(t *testing.T) *lossyProxy {
	p := &lossyProxy{Listener: check.Must(net.Listen("tcp", "127.0.0.1:0"))}
	t.Cleanup(func() { p.Close() })
	return p
}

func (p *lossyProxy) start(daemon string, topics []string) {
	p.waiting = slices.Clone(topics)
	go func() {
		for client, err := p.Accept(); err == nil; client, err = p.Accept() {
			go p.relay(client, daemon)
		}
	}()
}

func (p *lossyProxy) relay(client net.Conn, addr string) {
	defer client.Close()
	daemon, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer daemon.Close()
	go func() {
		_, _ = io.Copy(daemon, client)
		daemon.Close()
	}()
	for to := io.Writer(client); ; {
		answer := make([]byte, 4)
		if _, err := io.ReadFull(daemon, answer); err != nil {
			return
		}
		answer = append(answer, make([]byte, binary.BigEndian.Uint32(answer))...)
		if _, err := io.ReadFull(daemon, answer[4:]); err != nil {
			return
		}
		if p.loses(answer) {
			to = io.Discard
		}
		if _, err := to.Write(answer); err != nil {
			return
		}
	}
}

// loses picks the first answer to a produce. Metadata names topics too, but also has the cluster's id.
func (p *lossyProxy) loses(answer []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.waiting, func(topic string) bool { return bytes.Contains(answer, []byte(topic)) })
	if i < 0 || bytes.Contains(answer, []byte("logplayer")) {
		return false
	}
	p.waiting = slices.Delete(p.waiting, i, i+1)
	return true
}

func (p *lossyProxy) hasLostAll() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.waiting) == 0
}
