package kafka_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector/all"
	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/daemon"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/net/secure"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/securetest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

const tokens = `tokens: [{name: app, env: APP, rights: [append]}, {name: ops, env: OPS, rights: [read, admin]}]`

func setTokens(t *testing.T) {
	t.Setenv("APP", "the-token-of-the-app")
	t.Setenv("OPS", "the-token-of-the-ops")
}

func login(token string) kgo.Opt {
	return kgo.SASL(plain.Auth{User: "anyone", Pass: token}.AsMechanism())
}

func TestTheTokenIsThePassword(t *testing.T) {
	setTokens(t)
	dir := t.TempDir()
	securetest.NewAuthority(filepath.Join(dir, "ca")).Issue(filepath.Join(dir, "own"), "daemon", time.Hour)
	r := start(t, "", fmt.Sprintf("tls: {cert: %s/own.crt, key: %[1]s/own.key}\n%s", dir, tokens))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(check.Must(os.ReadFile(filepath.Join(dir, "ca.crt"))))
	secured := kgo.DialTLSConfig(&tls.Config{RootCAs: roots})

	check.OK(t, r.send(r.producer(secured, login("the-token-of-the-app")), kgo.Record{Topic: "t"}))
	refusal := r.producer(secured, login("wrong")).Ping(t.Context())
	check.Error(t, refusal, "does not know the token")
	check.Equal(t, strings.Contains(refusal.Error(), "rpc error"), false)
	check.Error(t, r.producer(secured, login("the-token-of-the-ops")).Ping(t.Context()), "needs the right append")
	check.Error(t, r.send(r.producer(secured, kgo.UnknownTopicRetries(0)), kgo.Record{Topic: "t"}), "AUTHORIZATION_FAILED")
	_, err := wire{t, tls.Client(r.dial(), &tls.Config{RootCAs: roots, ServerName: "127.0.0.1"})}.ask(requestOf("t", batchOf(0, 0, "1")))
	check.Error(t, err, "EOF")
}

func TestAWithdrawnTokenEndsItsConnection(t *testing.T) {
	setTokens(t)
	r := start(t, "", tokens)
	w := r.dial()
	check.Must(w.ask(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00\x00the-token-of-the-app")}))
	w.produce("t", batchOf(0, 0, "1"), nil)
	t.Setenv("APP", "the-next-token-of-the-app")
	conn := check.Must(rpc.Dial(r.Config.Listen, check.Must(secure.Fixed(nil, "the-token-of-the-ops"))...))
	defer conn.Close()
	check.Must(pb.NewAdminClient(conn).Reload(t.Context(), new(pb.ReloadRequest)))
	check.Equal(t, check.Must(io.ReadAll(w)), []byte{})
}

func TestTheSectionIsChecked(t *testing.T) {
	parse := func(text string) (config.Config, error) {
		return config.Parse(strings.NewReader(text), t.TempDir(), all.Connectors)
	}
	for text, cause := range map[string]string{
		"kafka: 9092":                                             "HOST:PORT",
		"kafka: {advertise: '0.0.0.0:1'}":                         "no client can connect",
		"kafka: {advertise: ':1'}":                                "no client can connect",
		"kafka: {advertise: 'a:0'}":                               "no client can connect",
		"kafka: {partitions: 2}":                                  "it lacks `listen`",
		"kafka: {listen: 'a:1', partitions: 257}":                 "over the limit of 256",
		"kafka: {listen: 'a:1', registry: 'h:8081'}":              "expected a URL",
		"kafka: {listen: 'a:1', registry: 'http://u:1/secret@h'}": "percent-encoded",
		"kafka: a:1\nlog: {url: 'grpc://b:1'}":                    "kafka belongs in the config of the daemon that keeps the log",
	} {
		_, err := parse(text)
		check.Error(t, err, cause)
	}
	_, err := daemon.Open(t.Context(), func() (config.Config, error) { return parse("listen: 127.0.0.1:0\nkafka: 0.0.0.0:0") }, exam.Quiet)
	check.Error(t, err, rpc.ErrExposed.Error())
}

func TestMetadata(t *testing.T) {
	r := start(t, "advertise: 'far.example:7', partitions: 3", `tables: [{name: b, columns: "n:long"}, {name: "a b", columns: "n:long"}]`)
	listed := check.Must(r.dial().ask(&kmsg.MetadataRequest{Version: 12})).(*kmsg.MetadataResponse)
	check.Equal(t, []any{listed.Brokers[0].Host, listed.Brokers[0].Port, len(listed.Topics), *listed.Topics[0].Topic, len(listed.Topics[0].Partitions)},
		[]any{"far.example", int32(7), 1, "b", 3})
	named := check.Must(r.dial().ask(&kmsg.MetadataRequest{Version: 4, Topics: []kmsg.MetadataRequestTopic{{Topic: new("a b")}}})).(*kmsg.MetadataResponse)
	check.Equal(t, named.Topics[0].ErrorCode, kerr.InvalidTopicException.Code)
}

func TestTransactionsAndConsumersAreRefused(t *testing.T) {
	w := start(t, "", "").dial()
	for kind, cause := range []string{"serves only producers", "has no Kafka transactions"} {
		response := check.Must(w.ask(&kmsg.FindCoordinatorRequest{Version: 3, CoordinatorType: int8(kind)})).(*kmsg.FindCoordinatorResponse)
		check.Contains(t, *response.ErrorMessage, cause)
	}
	b := batchOf(0, 0, "1")
	b.Attributes = 0x10
	w.produce("t", b, kerr.InvalidRequest, "has no Kafka transactions")
}

func TestBadRequests(t *testing.T) {
	r := start(t, "", "limits: {connections: 8}")
	w := r.dial()
	for cause, change := range map[string]func(*kmsg.RecordBatch){
		"malformed":     func(b *kmsg.RecordBatch) { b.NumRecords = 1 << 30 },
		"is malformed":  func(b *kmsg.RecordBatch) { b.Records = append(b.Records, 0) },
		"cannot unpack": func(b *kmsg.RecordBatch) { b.Attributes = 1 },
	} {
		b := batchOf(0, 0, "1")
		change(&b)
		w.produce("t", b, kerr.InvalidRecord, cause)
	}
	old := batchOf(0, 0, "1")
	old.Magic = 1
	w.produce("t", old, kerr.UnsupportedVersion, "before Kafka 0.11")

	flipped := encode(requestOf("t", batchOf(0, 0, "1")))
	flipped[len(flipped)-5] ^= 1
	for _, sent := range [][]byte{flipped, []byte("POST / HTTP/1.1\r\n\r\n"), append(binary.BigEndian.AppendUint32(nil, 17<<20), 0, 0)} {
		w := r.dial()
		check.Must(w.Write(sent))
		check.Equal(t, check.Must(io.ReadAll(w)), []byte{})
		w.Close()
	}
	check.Equal(t, r.log(), nil)

	turnedAway := 0
	for range 12 {
		if _, err := r.dial().ask(new(kmsg.ApiVersionsRequest)); err != nil {
			turnedAway++
		}
	}
	check.Equal(t, turnedAway >= 5, true)
}

// FuzzConnection sends its input as all of a connection. The daemon must close that, and still serve.
func FuzzConnection(f *testing.F) {
	r := start(f, "", `tables: [{name: t, columns: "id:long", key: id, dead_letters: dead}]`)
	for _, request := range []kmsg.Request{
		requestOf("t", batchOf(0, 0, `{"id":1}`, "x")), &kmsg.MetadataRequest{Version: 12}, &kmsg.ApiVersionsRequest{Version: 3}, &kmsg.FetchRequest{Version: 4},
		&kmsg.InitProducerIDRequest{Version: 4}, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}, &kmsg.FindCoordinatorRequest{Version: 4},
	} {
		f.Add(encode(request), batchOf(0, 0, `{"id":1}`, "x").Records, int16(0))
	}
	f.Fuzz(func(t *testing.T, sent, records []byte, attributes int16) {
		conn := check.Must(net.Dial("tcp", r.addr)).(*net.TCPConn)
		defer conn.Close()
		check.OK(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		// Random bytes would never get past a batch's checksum.
		b := kmsg.RecordBatch{Magic: 2, ProducerID: -1, NumRecords: 2, Records: records, Attributes: attributes & 7}
		check.Must(wire{t, conn}.ask(requestOf("t", b)))
		_, _ = conn.Write(sent)
		_ = conn.CloseWrite()
		_, err := io.Copy(io.Discard, conn)
		check.Equal(t, os.IsTimeout(err), false)
	})
}
