package rpc

import (
	"bytes"
	"errors"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// capture is a stream that keeps what is sent.
type capture struct {
	Stream
	message []byte
}

func (c *capture) SendMsg(v any) error {
	parts, err := codec{}.Marshal(v)
	c.message = parts.Materialize()
	return err
}

func sent(t testing.TB, send func(Stream) error) []byte {
	var c capture
	check.OK(t, send(&c))
	return c.message
}

// viaGenerated passes a hand-framed message through protobuf's own code.
func viaGenerated(t testing.TB, message []byte, into proto.Message) []byte {
	check.OK(t, proto.Unmarshal(message, into))
	return check.Must(proto.Marshal(into))
}

func TestDeliveryIsADeliverRequest(t *testing.T) {
	d := Delivery{Number: 300, Log: "main", Span: spantest.Counting(200, 203)}
	var request pb.DeliverRequest
	parsed := check.Must(ParseDelivery(viaGenerated(t, sent(t, func(s Stream) error { return SendDelivery(s, d) }), &request)))
	check.Equal(t, ToPosition(request.GetSpan().GetTo()), d.Span.To())
	check.Equal(t, string(request.GetSpan().GetEntries()[2].GetMutations()[0].GetValue()), "203")
	check.Equal(t, spantest.Values(parsed.Span), spantest.Count(200, 203))
	check.Equal(t, []any{parsed.Number, parsed.Log, parsed.Span.From(), parsed.Span.To()}, []any{d.Number, d.Log, d.Span.From(), d.Span.To()})
}

func TestReadIsAReadResponse(t *testing.T) {
	s := spantest.Counting(0, 2)
	message := sent(t, func(stream Stream) error { return SendRead(stream, s) })
	var response pb.ReadResponse
	check.OK(t, proto.Unmarshal(message, &response))
	check.Equal(t, response.GetSpan().GetEntries()[1].GetIndex(), 2)
	check.Equal(t, check.Must(ParseRead(message)), s)
}

func testBatch() Batch {
	put := func(size int) span.Transaction {
		return check.Must(span.NewTransaction(span.Put("t", nil, bytes.Repeat([]byte("v"), size)), span.Truncate("u")))
	}
	return Batch{First: 7, Transactions: []Transaction{{put(1), nil}, {put(5000), []byte("at")}, {span.Transaction{}, []byte{}}, {put(5000), nil}}}
}

func TestBatchIsAnAppendRequest(t *testing.T) {
	var request pb.AppendRequest
	message := viaGenerated(t, sent(t, func(s Stream) error { return SendBatch(s, testBatch()) }), &request)
	check.Equal(t, string(request.GetBatch().GetTransactions()[1].GetCheckpoint()), "at")
	check.Equal(t, check.Must(ParseBatch(message)), testBatch())

	large := Batch{First: 8, Transactions: []Transaction{testBatch().Transactions[1], testBatch().Transactions[3]}} // which is sent in parts
	message = viaGenerated(t, sent(t, func(s Stream) error { return SendBatch(s, large) }), &request)
	check.Equal(t, check.Must(ParseBatch(message)), large)
}

func TestFieldsMayComeInAnyOrder(t *testing.T) {
	mutation := func(table string) []byte {
		return check.Must(proto.Marshal(&pb.Transaction{Mutations: []*pb.Mutation{{Table: table}}}))
	}
	message := bytes.Join([][]byte{mutation("a"), []byte("\x0a\x01c"), mutation("b"), mutation("c")}, nil)
	before := bytes.Clone(message)
	want := check.Must(span.NewTransaction(span.Put("a", nil, nil), span.Put("b", nil, nil), span.Put("c", nil, nil)))
	check.Equal(t, check.Must(parseTransaction(message)), Transaction{want, []byte("c")})
	check.Equal(t, message, before)
}

func FuzzParseBatch(f *testing.F) {
	f.Add(sent(f, func(s Stream) error { return SendBatch(s, Batch{7, testBatch().Transactions[:1]}) }))
	f.Fuzz(func(t *testing.T, message []byte) {
		batch, err := ParseBatch(message)
		if err != nil {
			return
		}
		var request pb.AppendRequest
		check.OK(t, proto.Unmarshal(message, &request))
		check.Equal(t, batch.First, request.GetBatch().GetFirstNumber())
		check.Equal(t, len(batch.Transactions), len(request.GetBatch().GetTransactions()))
	})
}

func FuzzParseDelivery(f *testing.F) {
	f.Add(sent(f, func(s Stream) error {
		return SendDelivery(s, Delivery{Number: 1, Log: "main", Span: spantest.Counting(3, 5)})
	}))
	f.Fuzz(func(t *testing.T, message []byte) {
		if d, err := ParseDelivery(message); err == nil && d.Number != 0 {
			check.Equal(t, check.Must(ParseDelivery(sent(t, func(s Stream) error { return SendDelivery(s, d) }))), d)
		}
	})
}

func TestListenRefusesToLeaveLoopbackUnasked(t *testing.T) {
	for _, addr := range []string{":0", "0.0.0.0:0", "[::]:0"} {
		_, err := Listen(addr, false)
		check.Equal(t, errors.Is(err, ErrExposed), true)
	}
	listener := check.Must(Listen("127.0.0.1:0", false))
	defer listener.Close()
	_, err := Listen(listener.Addr().String(), false)
	check.Equal(t, err.Error(), "cannot listen on "+listener.Addr().String()+": address already in use")
}

func FuzzParseRead(f *testing.F) {
	f.Add(sent(f, func(s Stream) error { return SendRead(s, spantest.Counting(3, 5)) }))
	f.Fuzz(func(t *testing.T, message []byte) {
		if read, err := ParseRead(message); err == nil {
			check.Equal(t, check.Must(ParseRead(sent(t, func(s Stream) error { return SendRead(s, read) }))), read)
		}
	})
}
