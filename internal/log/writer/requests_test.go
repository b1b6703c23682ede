package writer

import (
	"encoding/hex"
	"strconv"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

func requestOf(content string) rpc.Transaction {
	return rpc.Transaction{Transaction: check.Must(span.NewTransaction(span.Put("t", nil, []byte(content)))), Checkpoint: []byte(content)}
}

// expectRequest sends a request, and checks its index and whether it is taken for a retry.
func (r *rig) expectRequest(id string, wantIndex uint64, wantRetry bool) {
	r.t.Helper()
	index, retried, err := r.AppendRequest(r.t.Context(), id, requestOf("records"))
	check.OK(r.t, err)
	check.Equal(r.t, []any{index, retried}, []any{wantIndex, wantRetry})
}

func TestARequestIsAppendedOnce(t *testing.T) {
	r := newRig(t)
	r.expectRequest("a", 1, false)
	r.expectRequest("b", 2, false)
	for range 2 {
		r.expectRequest("a", 1, true)
		_, _, err := r.AppendRequest(t.Context(), "b", requestOf("other records"))
		check.Equal(t, status.Code(err), codes.FailedPrecondition)
		check.Error(t, err, "used for other records, in entry 2")
		r.trim()
		r.restart()
	}
	check.Equal(t, r.Info().End.Index(), 2)
}

func TestTheOldestRequestsAreForgottenAtTheBound(t *testing.T) {
	r := newRig(t)
	for i := 1; i <= MaxRequests; i++ {
		_, _, err := r.appendRequest(strconv.Itoa(i), requestOf("records"), false)
		check.OK(t, err)
	}
	r.expectRequest("1", 1, true)
	r.restart() // which has to find their order again
	r.expectRequest("new", MaxRequests+1, false)
	r.restart()
	check.Equal(t, len(r.requests.byNote), MaxRequests)
	r.expectRequest("2", 2, true)
	r.expectRequest("1", MaxRequests+2, false)
}

func TestRequestsExpire(t *testing.T) {
	r, start := newRig(t), time.Now()
	maintainAfter := func(d time.Duration) {
		r.env.Now = func() time.Time { return start.Add(d) }
		check.OK(t, r.Maintain())
	}
	maintainAfter(0)
	r.expectRequest("old", 1, false)
	maintainAfter(RequestLife)
	r.expectRequest("old", 1, true)
	r.expectRequest("young", 2, false)
	maintainAfter(RequestLife + time.Second)
	r.restart()
	r.expectRequest("young", 2, true)
	r.expectRequest("old", 3, false)
}

func TestAStoredRequestIsKnown(t *testing.T) {
	r := newRig(t)
	value := check.Must(hex.DecodeString("0000000000000007" + "000000006b360000" + "a94e7bcfcbed3c84"))
	check.OK(t, r.Commit(wal.Note{Key: "request/ca978112ca1bbdcafac231b39a23dc4d", Value: value}))
	r.restart()
	r.expectRequest("a", 7, true)
}

func TestASmallLogRemembersFewerRequests(t *testing.T) {
	r := newRig(t)
	r.maxProducerBytes = MinProducerBytes
	for i := range 2000 {
		_, _, err := r.appendRequest(strconv.Itoa(i), requestOf("records"), false)
		check.OK(t, err)
	}
	check.Equal(t, len(r.requests.byNote), 1024)
}
