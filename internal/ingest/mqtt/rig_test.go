package mqtt

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/logplayer/logplayer/internal/ingest/listen"
	"github.com/logplayer/logplayer/internal/log/embedded"
	"github.com/logplayer/logplayer/internal/net/admit"
	"github.com/logplayer/logplayer/internal/net/secure"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/internal/storage/disk"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/disktest"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = 30 * time.Second

// A rig is the listener on a real log, whose disk is in memory.
type rig struct {
	t      *testing.T
	routes Routes
	disk   *disktest.Disk
	guard  secure.Guard
	output *os.File
	log    *embedded.Log
	addr   string
	stop   func()
	// onSync, if set, is called before each sync, and can fail it.
	onSync atomic.Pointer[func() error]
}

func newRig(t *testing.T, routes ...Route) *rig {
	t.Parallel()
	r := &rig{t: t, routes: routes, disk: disktest.New(1), output: check.Must(os.Create(filepath.Join(t.TempDir(), "log")))}
	r.disk.Before = func(op string) error {
		if hook := r.onSync.Load(); hook != nil && op == "sync" {
			return (*hook)()
		}
		return nil
	}
	r.start()
	t.Cleanup(func() { r.stop(); r.output.Close() })
	return r
}

func (r *rig) start() {
	logger := slog.New(slog.NewTextHandler(r.output, nil))
	log := check.Must(embedded.Open("", wal.Options{Retain: time.Hour, Logger: logger, Env: disk.Env{Folder: r.disk.Folder()}}))
	socket := check.Must(net.Listen("tcp", "127.0.0.1:0"))
	host := listen.Host{Writer: log.AwaitWriter, Guard: &r.guard, Gate: admit.New(100, 100, 32<<20), Logger: logger}
	ctx, cancel := context.WithCancel(context.Background())
	var served sync.WaitGroup
	served.Go(func() { listen.Serve(ctx, socket, host, Config{Topics: r.routes}.NewProtocol()) })
	r.log, r.addr, r.stop = log, socket.Addr().String(), func() { cancel(); served.Wait(); _ = log.Close() }
}

// crash cuts the power, so that the listener stores nothing as it ends, and starts it again.
func (r *rig) crash() {
	r.disk.CutPower()
	r.stop()
	r.onSync.Store(nil)
	r.start()
}

func (r *rig) createTable(name, columns, deadLetters string) {
	_, _, err := r.log.CreateTable(record.Table{Name: name, Columns: check.Must(column.ParseList(columns)), DeadLetters: deadLetters})
	check.OK(r.t, err)
}

// records returns the durable ones, each after its table's name.
func (r *rig) records() (all []string) {
	info := r.log.Info()
	for s, err := range r.log.Read(r.t.Context(), info.Base, info.End.Index(), []span.Selector{{}}) {
		check.OK(r.t, err)
		for e := range s.Entries() {
			for m := range e.Mutations() {
				all = append(all, m.Table()+" "+string(m.Value()))
			}
		}
	}
	return all
}

// has waits until the log has so many records, and compares them with texts that were sent to the topic t.
func (r *rig) has(values ...string) {
	r.t.Helper()
	var want []string
	for _, v := range values {
		want = append(want, fmt.Sprintf(`t {"value":%q,"mqtt_topic":"t"}`, v))
	}
	check.Eventually(r.t, patience, fmt.Sprint("the records ", values), func() bool { return len(r.records()) >= len(want) })
	check.Equal(r.t, r.records(), want)
}

func (r *rig) logs(part string) {
	r.t.Helper()
	check.Eventually(r.t, patience, "a line with "+part, func() bool {
		return bytes.Contains(check.Must(os.ReadFile(r.output.Name())), []byte(part))
	})
}

// The tests spell packets as the specifications do, with none of the package's constants or encoders.

func str(s string) string { return u16(len(s)) + s }
func u16(n int) string    { return string(binary.BigEndian.AppendUint16(nil, uint16(n))) }
func u32(n uint32) string { return string(binary.BigEndian.AppendUint32(nil, n)) }

// sized puts their length before some parts.
func sized(parts ...string) string {
	all := strings.Join(parts, "")
	return string(binary.AppendUvarint(nil, uint64(len(all)))) + all
}

// A hello is a CONNECT.
type hello struct {
	v5, lasting                            bool
	id, token, properties, will, willProps string
	willTopic                              string // t by default
	keepAlive                              int
}

func (h hello) packet() string {
	level, flags, properties, rest := "\x04", byte(0), "", str(h.id)
	if h.v5 {
		level, properties = "\x05", sized(h.properties)
	}
	if !h.lasting {
		flags |= 0x02
	}
	if h.will != "" {
		if h.v5 {
			rest += sized(h.willProps)
		}
		if h.willTopic == "" {
			h.willTopic = "t"
		}
		flags, rest = flags|0x04, rest+str(h.willTopic)+str(h.will)
	}
	if h.token != "" {
		flags, rest = flags|0xC0, rest+str("anyone")+str(h.token)
	}
	return "\x10" + sized(str("MQTT"), level, string([]byte{flags}), u16(h.keepAlive), properties, rest)
}

func expiry(seconds uint32) string { return "\x11" + u32(seconds) }

const (
	qos0, qos1, qos2, qos2Again = "\x30", "\x32", "\x34", "\x3C"
	pingReq, pingResp, goodbye  = "\xC0\x00", "\xD0\x00", "\xE0\x00"
)

func pubAck(id int) string  { return "\x40\x02" + u16(id) }
func pubRec(id int) string  { return "\x50\x02" + u16(id) }
func pubRel(id int) string  { return "\x62\x02" + u16(id) }
func pubComp(id int) string { return "\x70\x02" + u16(id) }

// A peer is a client's end of a connection.
type peer struct {
	t       *testing.T
	conn    net.Conn
	in      *bufio.Reader
	v5      bool
	connAck string
}

func (r *rig) dial(h hello) *peer {
	p := r.open()
	p.v5 = h.v5
	p.send(h.packet())
	return p
}

func (r *rig) open() *peer {
	conn := check.Must(net.Dial("tcp", r.addr))
	r.t.Cleanup(func() { conn.Close() })
	check.OK(r.t, conn.SetDeadline(time.Now().Add(patience)))
	return &peer{t: r.t, conn: conn, in: bufio.NewReader(conn)}
}

// connect expects to be let in.
func (r *rig) connect(h hello) *peer {
	r.t.Helper()
	p := r.dial(h)
	p.connAck = p.next()
	check.Equal(r.t, p.connAck[:1]+p.connAck[3:4], "\x20\x00")
	return p
}

func (p *peer) isPresent() bool { return p.connAck[2] == 1 }

func (p *peer) send(packets ...string) {
	p.t.Helper()
	_, err := io.WriteString(p.conn, strings.Join(packets, ""))
	check.OK(p.t, err)
}

func (p *peer) publish(head string, id int, topic, payload string, properties ...string) string {
	rest := str(topic)
	if id != 0 {
		rest += u16(id)
	}
	if p.v5 {
		rest += sized(properties...)
	}
	return head + sized(rest, payload)
}

func (p *peer) next() string {
	p.t.Helper()
	head, err := p.in.ReadByte()
	check.OK(p.t, err)
	body := make([]byte, check.Must(binary.ReadUvarint(p.in)))
	check.Must(io.ReadFull(p.in, body))
	return string([]byte{head}) + sized(string(body))
}

func (p *peer) expect(packets ...string) {
	p.t.Helper()
	for _, want := range packets {
		check.Equal(p.t, fmt.Sprintf("%q", p.next()), fmt.Sprintf("%q", want))
	}
}

// ask sends a packet, and expects its answer.
func (p *peer) ask(packet, answer string) {
	p.t.Helper()
	p.send(packet)
	p.expect(answer)
}

// expectReason expects a packet whose body has a start, and then a reason string with some parts.
func (p *peer) expectReason(head, start string, parts ...string) {
	p.t.Helper()
	packet := p.next()
	_, n := binary.Uvarint([]byte(packet[1:]))
	check.Equal(p.t, fmt.Sprintf("%q", packet[:1]+packet[1+n:][:len(start)]), fmt.Sprintf("%q", head+start))
	check.Contains(p.t, packet, append(parts, "\x1F")...)
}

func (p *peer) expectEnd() {
	p.t.Helper()
	rest, err := io.ReadAll(p.in)
	check.Equal(p.t, os.IsTimeout(err), false)
	check.Equal(p.t, fmt.Sprintf("%q", rest), `""`)
}

// leave returns once the listener has closed the session.
func (p *peer) leave() {
	p.t.Helper()
	p.send(goodbye)
	p.expectEnd()
}

// vanish is leave without a DISCONNECT.
func (p *peer) vanish() {
	p.t.Helper()
	check.OK(p.t, p.conn.(*net.TCPConn).CloseWrite())
	p.expectEnd()
}

func inBothVersions(t *testing.T, test func(t *testing.T, v5 bool)) {
	t.Parallel()
	t.Run("3.1.1", func(t *testing.T) { test(t, false) })
	t.Run("5", func(t *testing.T) { test(t, true) })
}
