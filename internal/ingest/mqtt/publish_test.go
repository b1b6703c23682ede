package mqtt

import (
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/disktest"
)

func TestEachQoSIsAppendedInOrder(t *testing.T) {
	inBothVersions(t, func(t *testing.T, v5 bool) {
		r := newRig(t)
		p := r.connect(hello{v5: v5})
		const retained = "\x31"
		large := strings.Repeat("x", 100<<10)
		p.send(p.publish(qos0, 0, "t", "a"), p.publish(qos1, 1, "t", large), p.publish(qos2, 2, "t", "c"), pubRel(2), pingReq, p.publish(retained, 0, "t", "d"))
		p.expect(pubAck(1), pubRec(2), pubComp(2), pingResp)
		r.has("a", large, "c", "d")
		p.leave()
		check.Equal(t, len(r.log.Producers()), 0)
	})
}

func TestNothingIsAnsweredIfTheSyncFails(t *testing.T) {
	r := newRig(t)
	for i := range 3 {
		p := r.connect(hello{id: "c", lasting: true})
		p.ask(p.publish(qos2, 1, "t", "a"), pubRec(1))
		r.onSync.Store(new(func() error { return disktest.ErrDead }))
		p.send([]string{p.publish(qos1, 2, "t", "b"), p.publish(qos2, 2, "t", "b"), pubRel(1)}[i])
		p.expectEnd()
		r.crash()
	}
}

func TestPipelinedMessagesShareSyncs(t *testing.T) {
	r := newRig(t)
	p := r.connect(hello{id: "c", lasting: true})
	var syncs atomic.Int64
	r.onSync.Store(new(func() error { syncs.Add(1); return nil }))
	var packets, answers, values []string
	for id := 1; id <= 1000; id++ {
		values = append(values, strconv.Itoa(id))
		packets, answers = append(packets, p.publish(qos2, id, "t", values[id-1]), pubRel(id)), append(answers, pubRec(id), pubComp(id))
	}
	p.send(packets...)
	p.expect(answers...)
	r.has(values...)
	if syncs.Load() > 50 {
		t.Fatalf("1,000 messages took %d syncs", syncs.Load())
	}
}

func TestATableGainsOnlyTheColumnsThatItNeeds(t *testing.T) {
	r := newRig(t, Route{"s/+", "readings"})
	r.createTable("readings", "n:long", "")
	columns := func() int { return len(check.Must(record.TableOf(check.Must(r.log.Table("readings")))).Columns) }
	p := r.connect(hello{v5: true})
	p.ask(p.publish(qos1, 1, `s/"a"`, `{"n":1}`, "\x01\x01", "\x02"+u32(60)), pubAck(1))
	p.ask(p.publish(qos1, 1, "s/empty", ""), pubAck(1))
	check.Equal(t, columns(), 2)
	user := "\x26" + str("k")
	p.ask(p.publish(qos1, 1, "s/b", `{"n":2}`, user+str("1"), "\x03"+str("text/json"), user+str("\n"), "\x08"+str("back"), "\x09"+str("\x00\xFF")), pubAck(1))
	check.Equal(t, columns(), 6)
	check.Equal(t, r.records(), []string{
		`readings {"n":1,"mqtt_topic":"s/\"a\""}`, `readings {"mqtt_topic":"s/empty"}`,
		`readings {"n":2,"mqtt_topic":"s/b","mqtt_content_type":"text/json","mqtt_response_topic":"back","mqtt_correlation_data":"AP8=",` +
			`"mqtt_user_properties":[{"key":"k","value":"1"},{"key":"k","value":"\n"}]}`,
	})
}

func TestVersion5IsToldOfEachRefusal(t *testing.T) {
	r := newRig(t, Route{"t", "t"}, Route{"typed", "typed"})
	r.createTable("typed", "n:long", "")
	p := r.connect(hello{v5: true})
	p.send(p.publish(qos1, 1, "other", "a"), p.publish(qos2, 2, "typed", `{"n":"x"}`), pubRel(2), p.publish(qos1, 3, "t", "good"), p.publish(qos0, 0, "other", "a"))
	p.expectReason("\x40", u16(1)+"\x90", `no filter in mqtt.topics matches the topic "other"`)
	p.expectReason("\x50", u16(2)+"\x99", `table "typed" refuses`, "expected long")
	p.expectReason("\x70", u16(2)+"\x92", "expected long")
	p.expect(pubAck(3))
	p.expectReason("\xE0", "\x90", "no filter")
	p.expectEnd()
	r.has("good")
	r.logs("expected long")

	for _, wish := range []string{"\x17\x00", "\x27" + u32(60)} { // no problem information, and small packets
		p = r.connect(hello{v5: true, id: "c", properties: wish})
		p.ask(p.publish(qos1, 1, "typed", `{"n":"x"}`), "\x40\x04"+u16(1)+"\x99\x00")
	}
}

func TestVersion311IsDisconnectedUnlessThereAreDeadLetters(t *testing.T) {
	r := newRig(t)
	r.createTable("strict", "n:long", "")
	p := r.connect(hello{id: "c"})
	p.send(p.publish(qos1, 1, "t", "before"), p.publish(qos1, 2, "strict", `{"n":"x"}`), p.publish(qos1, 3, "t", "after"))
	p.expect(pubAck(1))
	p.expectEnd()
	r.has("before")
	r.logs(`mqtt//c: table \"strict\" refuses`)

	r.createTable("lenient", "n:long", "refused")
	p = r.connect(hello{id: "c"})
	p.ask(p.publish(qos2, 2, "lenient/1", `{"n":"x"}`), pubRec(2))
	p.ask(p.publish(qos2Again, 2, "lenient/1", `{"n":"x"}`), pubRec(2))
	check.Contains(t, r.records()[1], "refused {", "lenient/1", "expected long")
	check.Equal(t, r.log.TableCounts()[0].Dead, 1)
}

func TestTopicAliases(t *testing.T) {
	r := newRig(t)
	alias := func(n int) string { return "\x23" + u16(n) }
	p := r.connect(hello{v5: true, id: "c", lasting: true, properties: expiry(60)})
	check.Contains(t, p.connAck, "\x21"+u16(256), "\x22"+u16(256), "\x27"+u32(16<<20))
	p.ask(p.publish(qos1, 1, "t", "a", alias(7)), pubAck(1))
	p.ask(p.publish(qos2, 2, "", "b", alias(7)), pubRec(2))

	p = r.connect(hello{v5: true, id: "c", lasting: true, properties: expiry(60)})
	p.ask(p.publish(qos2Again, 2, "t", "b"), pubRec(2))
	p.send(p.publish(qos1, 1, "", "c", alias(7)))
	p.expectReason("\xE0", "\x82", "alias 7 has not been set")
	r.has("a", "b")

	p = r.connect(hello{v5: true})
	p.send(p.publish(qos1, 1, "t", "c", alias(257)))
	p.expectReason("\xE0", "\x94")
	p = r.connect(hello{v5: true})
	long := "u/" + strings.Repeat("x", 40<<10)
	p.send(p.publish(qos0, 0, long, "", alias(1)), p.publish(qos0, 0, long, "", alias(1)), pingReq, p.publish(qos0, 0, long, "", alias(2)))
	p.expect(pingResp)
	p.expectReason("\xE0", "\x97", "64 KiB")
}

func TestSubscriptionsFail(t *testing.T) {
	r := newRig(t)
	p := r.connect(hello{})
	p.ask("\x82"+sized(u16(9), str("a/#"), "\x01", str("b"), "\x00"), "\x90\x04"+u16(9)+"\x80\x80")
	p.ask("\xA2"+sized(u16(9), str("b")), "\xB0\x02"+u16(9))
	p = r.connect(hello{v5: true})
	p.send("\x82" + sized(u16(9), sized("\x0B\x01"), str("a/#"), "\x01", str("b"), "\x00"))
	p.expectReason("\x90", u16(9), "has no subscriptions\x83\x83")
	p.ask("\xA2"+sized(u16(9), sized(), str("b")), "\xB0\x04"+u16(9)+"\x00\x11")
}

func TestBadPacketsEndTheConnectionAfterWhatCameBefore(t *testing.T) {
	r := newRig(t)
	v5 := &peer{v5: true}
	var before []string
	for _, c := range []struct{ packet, code, why string }{
		{"\x30\xFF\xFF\xFF\x7F", "\x95", "over the limit of 16 MiB"},
		{"\x82\xFF\xFF\x7F", "\x95", "over the limit of 64 KiB"},
		{"\x30\xFF\xFF\xFF\xFF\x01", "\x81", "more than four bytes"},
		{"\x30\x03\xFF\xFFt", "\x81", "ends in the middle"},
		{v5.publish("\x36", 1, "t", ""), "\x81", "QoS is 3"},
		{v5.publish(qos0, 0, "t/#", ""), "\x90", "wildcard"},
		{v5.publish(qos0, 0, "/t", ""), "\x90", "the table has no name"},
		{v5.publish(qos0, 0, "", ""), "\x82", "neither a topic nor an alias"},
		{v5.publish(qos0, 0, "t\xFF", ""), "\x81", "not UTF-8"},
		{v5.publish(qos0, 0, "t", "", expiry(1)), "\x81", "may not have the property 0x11"},
		{v5.publish(qos0, 0, "t", "", "\x01\x01\x01\x01"), "\x82", "twice"},
		{v5.publish(qos0, 0, "t", "", strings.Repeat("\x26\x00\x00\x00\x00", 60_000)), "\x95", "256 KiB"},
		{pubRel(0), "\x82", "packet id is 0"},
		{"\x60\x02\x00\x01", "\x82", "PUBREL"},
		{"\xC0\x01\x00", "\x81", "follow its last field"},
		{hello{v5: true}.packet(), "\x82", "CONNECT"},
		{"\xE0" + sized("\x00", sized(expiry(5))), "\x82", "its CONNECT had none"},
	} {
		p := r.connect(hello{v5: true})
		p.send(p.publish(qos1, 1, "t", c.why), c.packet)
		p.expect(pubAck(1))
		p.expectReason("\xE0", c.code, c.why)
		p.expectEnd()
		before = append(before, c.why)
	}
	r.has(before...)
}

func TestABacklogGetsThroughOverSeveralConnections(t *testing.T) {
	r := newRig(t)
	h := hello{v5: true, id: "c", lasting: true, properties: expiry(600)}
	p := r.connect(h)
	var values, packets, received, releases, completed []string
	for id := 1; id <= 1100; id++ {
		values = append(values, strconv.Itoa(id))
		packets, received = append(packets, p.publish(qos2Again, id, "t", values[id-1])), append(received, pubRec(id))
		releases, completed = append(releases, pubRel(id)), append(completed, pubComp(id))
	}
	const most = 1024
	p.send(packets[:1099]...)
	p.expect(received[:most]...)
	p.send(releases[0], packets[1099]) // which has room, but would overtake the others
	p.send(releases[1:most]...)
	p.expect(completed[:most]...)
	p.expectReason("\xE0", "\x93", "over 1024 messages")
	p = r.connect(h)
	p.send(packets[most:]...)
	p.expect(received[most:]...)
	r.has(values...)

	// What a client has abandoned takes up room until its next clean start.
	p.send(packets[:most-76]...)
	p.expect(received[:most-76]...)
	p = r.connect(h)
	p.send(p.publish(qos2, 5000, "t", ""))
	p.expectReason("\xE0", "\x93")
	p = r.connect(hello{v5: true, id: "c"})
	p.ask(p.publish(qos2, 5000, "t", ""), pubRec(5000))
}
