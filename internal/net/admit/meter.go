package admit

import (
	"sync/atomic"

	"github.com/logplayer/logplayer/internal/net/rpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// A Meter counts the use of one limit.
type Meter struct {
	limit   int64
	used    atomic.Int64
	reached atomic.Uint64
}

func (m *Meter) tryAcquire() bool {
	for used := m.used.Load(); used < m.limit; used = m.used.Load() {
		if m.used.CompareAndSwap(used, used+1) {
			return true
		}
	}
	return false
}

func (m *Meter) release() { m.used.Add(-1) }

func (m *Meter) refuse(what string) error {
	m.reached.Add(1)
	return rpc.AtLimit(m.limit, what)
}

// Usage returns the meter's reading.
func (m *Meter) Usage() *pb.Usage {
	return &pb.Usage{Used: uint64(m.used.Load()), Limit: uint64(m.limit), Reached: m.reached.Load()}
}
