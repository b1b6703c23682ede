package mqtt

import (
	"encoding/hex"
	"strings"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/net/secure"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestQoS2IsAppendedOnceThroughPowerCuts(t *testing.T) {
	inBothVersions(t, func(t *testing.T, v5 bool) {
		r := newRig(t)
		h := hello{v5: v5, id: strings.Repeat("long ", 100), lasting: true, properties: expiry(600)}
		p := r.connect(h)
		check.Equal(t, p.isPresent(), false)
		p.ask(p.publish(qos2, 1, "t", "a"), pubRec(1))
		r.crash()
		p = r.connect(h)
		check.Equal(t, p.isPresent(), true)
		p.ask(p.publish(qos2Again, 1, "t", "a"), pubRec(1))
		p.ask(p.publish(qos2, 1, "t", "a"), pubRec(1)) // some clients leave DUP out
		p.ask(pubRel(1), pubComp(1))
		r.has("a")
		r.crash()
		p = r.connect(h)
		p.ask(pubRel(1), map[bool]string{false: pubComp(1), true: "\x70\x04" + u16(1) + "\x92\x00"}[v5])
		p.ask(p.publish(qos2Again, 1, "t", "a"), pubRec(1)) // a new message, whose first try was lost
		r.has("a", "a")
	})
}

func TestAClientThatHasLostItsStateLosesNoMessage(t *testing.T) {
	r := newRig(t)
	for _, value := range []string{"a", "b"} {
		p := r.connect(hello{id: "c", lasting: true})
		p.ask(p.publish(qos2, 1, "t", value), pubRec(1))
	}
	r.has("a", "b")
}

func TestACleanSessionKnowsOnlyAResend(t *testing.T) {
	inBothVersions(t, func(t *testing.T, v5 bool) {
		r := newRig(t)
		h := hello{v5: v5, id: "c"}
		p := r.connect(h)
		for id, value := range []string{"resent", "released", "equal", "replaced"} {
			p.ask(p.publish(qos2, id+1, "t", value), pubRec(id+1))
		}
		r.crash()
		r.connect(h).vanish()
		p = r.connect(h)
		check.Equal(t, p.isPresent(), false)
		p.ask(p.publish(qos2Again, 1, "t", "resent"), pubRec(1))
		p.ask(pubRel(2), pubComp(2))
		p.ask(p.publish(qos2, 3, "t", "equal"), pubRec(3))
		p.ask(p.publish(qos2Again, 4, "t", "new"), pubRec(4))
		p.ask(p.publish(qos2Again, 2, "t", "released"), pubRec(2))
		r.has("resent", "released", "equal", "replaced", "equal", "new", "released")
		for id := 1; id <= 4; id++ {
			p.ask(pubRel(id), pubComp(id))
		}
		p.leave()
		check.Equal(t, len(r.log.Producers()), 0)
	})
}

func TestSessionPresent(t *testing.T) {
	r := newRig(t)
	visit := func(lasting bool, seconds uint32) bool {
		p := r.connect(hello{v5: true, id: "c", lasting: lasting, properties: expiry(seconds)})
		p.leave()
		return p.isPresent()
	}
	check.Equal(t, []bool{visit(true, 600), visit(true, 600), visit(false, 600), visit(true, 0), visit(true, 600)}, []bool{false, true, false, true, false})

	p := r.connect(hello{v5: true, id: "c", lasting: true, properties: expiry(0xFFFFFFFF)})
	check.Contains(t, p.connAck, expiry(30*24*3600))
	p.send("\xE0" + sized("\x00", sized(expiry(0))))
	p.expectEnd()
	check.Equal(t, visit(true, 1), false)
	left := time.Now()
	check.Eventually(t, patience, "a second", func() bool { return time.Since(left) > time.Second })
	check.Equal(t, visit(true, 1), false)
}

func TestEmptyClientIDs(t *testing.T) {
	r := newRig(t)
	p := r.dial(hello{lasting: true})
	p.expect("\x20\x02\x00\x02")
	p.expectEnd()

	first, second := r.connect(hello{}), r.connect(hello{})
	first.ask(first.publish(qos2, 1, "t", "a"), pubRec(1))
	first.ask(first.publish(qos2Again, 1, "t", "a"), pubRec(1))
	second.ask(second.publish(qos2Again, 1, "t", "a"), pubRec(1))
	r.has("a", "a")
	check.Equal(t, len(r.log.Producers()), 0)

	p = r.connect(hello{v5: true, lasting: true, properties: expiry(600)})
	_, assigned, _ := strings.Cut(p.connAck, "\x12"+u16(26))
	check.Equal(t, r.connect(hello{v5: true, lasting: true, id: assigned}).isPresent(), true)
}

func TestOnlyTheSameTokenTakesOver(t *testing.T) {
	r := newRig(t)
	r.guard.SetGrants([]secure.Grant{{Name: "a", Token: "secret-a", Rights: secure.Append}, {Name: "a/b", Token: "secret-b", Rights: secure.Append}})
	h := hello{v5: true, id: "b/c", token: "secret-a", lasting: true, properties: expiry(600)}
	first := r.connect(h)
	first.ask(first.publish(qos2, 1, "t", "a"), pubRec(1))
	for _, id := range []string{"b/c", "c"} {
		check.Equal(t, r.connect(hello{id: id, token: "secret-b", lasting: true}).isPresent(), false)
	}
	r.dial(hello{id: "b/c", token: "unknown"}).expect("\x20\x02\x00\x04")
	first.ask(pingReq, pingResp)

	second := r.connect(h)
	first.expectReason("\xE0", "\x8E", "the same client id")
	first.expectEnd()
	check.Equal(t, second.isPresent(), true)
	second.ask(second.publish(qos2Again, 1, "t", "a"), pubRec(1))
	r.has("a")
}

func TestAClientThatComesBackAtOnceKeepsItsLastPackets(t *testing.T) {
	r := newRig(t)
	var want []string
	for range 50 {
		p := r.connect(hello{id: "c", will: "will"})
		p.send(p.publish(qos0, 0, "t", "a"), goodbye)
		want = append(want, "a")
	}
	r.connect(hello{id: "c"})
	r.has(want...)
}

func TestRefusedConnections(t *testing.T) {
	r := newRig(t, Route{"t", "t"})
	r.guard.SetGrants([]secure.Grant{{Name: "app", Token: "secret-a", Rights: secure.Append}, {Name: "ops", Token: "secret-r", Rights: secure.Read}})
	for _, c := range []struct {
		hello
		old, code, why string
	}{
		{hello{}, "\x04", "\x86", "needs a token"},
		{hello{token: "secret-r"}, "\x05", "\x87", "needs the right append"},
		{hello{token: "secret-a", will: "w", willTopic: "other"}, "\x05", "\x90", "its will: no filter"},
		{hello{token: "secret-a", properties: "\x15" + str("SCRAM")}, "", "\x8C", "token as the password"},
		{hello{token: "secret-a", properties: "\x21" + u16(0)}, "", "\x82", "out of range"},
	} {
		if c.old != "" {
			r.dial(c.hello).expect("\x20\x02\x00" + c.old)
		}
		c.v5 = true
		p := r.dial(c.hello)
		p.send(p.publish(qos0, 0, "t", "sent without waiting"))
		p.expectReason("\x20", "\x00"+c.code, c.why)
		p.expectEnd()
	}
	p := r.open()
	p.ask("\x10"+sized(str("MQIsdp"), "\x03\x02", u16(0), str("c")), "\x20\x02\x00\x01")
	p = r.open()
	p.send(p.publish(qos0, 0, "t", "no CONNECT"))
	p.expectEnd()
	r.logs("has not begun with a CONNECT")
	check.OK(t, r.log.Commit())
	r.has()
}

// These states are as the first version stored them. Later ones must go on from them.
func TestStoredStates(t *testing.T) {
	r := newRig(t)
	for name, state := range map[string]string{
		"mqtt//my%20meter":      "01" + "00278d00" + "0000000000000000" + "0007" + "00" + "6559538787a1c5ca" + "0008" + "01" + "cec2e383ca0f2670",
		"mqtt-will//my%20meter": "01" + "00000000" + "04" + "03000178" + "000175" + "0004676f6e65",
		"mqtt//later":           "02",
	} {
		check.Must(r.log.AppendInSession(t.Context(), writer.Session{Name: name, Life: time.Hour}, nil, replaceWith(check.Must(hex.DecodeString(state)))))
	}
	check.OK(t, r.log.Commit())
	r.crash()
	p := r.connect(hello{v5: true, id: "my meter", lasting: true})
	check.Equal(t, p.isPresent(), true)
	p.ask(p.publish(qos2, 7, "t", "a"), pubRec(7))
	p.ask(p.publish(qos2Again, 8, "t", "b", "\x03"+str("x"), "\x08"+str("y"), "\x09"+str("z"), "\x26"+str("k")+str("v")), pubRec(8))
	check.Equal(t, r.records(), []string{`u {"value":"gone","mqtt_topic":"u","mqtt_content_type":"x"}`})
	r.dial(hello{v5: true, id: "later"}).expectReason("\x20", "\x00\x88", "has version 2")
}
