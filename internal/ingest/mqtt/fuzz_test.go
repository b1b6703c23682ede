package mqtt

import (
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/logplayer/logplayer/internal/ingest/message"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

// FuzzPacket takes a packet's first byte and its body.
func FuzzPacket(f *testing.F) {
	properties := "\x03" + str("x") + "\x08" + str("y") + "\x09" + str("z") + "\x26" + str("k") + str("v")
	for _, v5 := range []bool{false, true} {
		for _, packet := range []string{
			hello{v5: v5, id: "c", token: "t", properties: expiry(1), will: "w", willProps: properties}.packet(),
			(&peer{v5: v5}).publish(qos2, 1, "t", "a", properties, "\x23"+u16(1)), pubRel(1), pingReq, goodbye,
			"\x82" + sized(u16(1), sized(), str("a"), "\x00"), "\xE0" + sized("\x04", sized(expiry(1))),
		} {
			f.Add(v5, packet[0], []byte(packet[2:]))
		}
	}
	f.Fuzz(func(t *testing.T, v5 bool, head byte, body []byte) {
		var carried *publication
		var err error
		if head == headConnect {
			var c connect
			c, err = parseConnect(body)
			carried = c.will
		} else {
			var packet any
			packet, err = parse(map[bool]version{false: version311, true: version5}[v5], head, body)
			if p, ok := packet.(*publish); ok {
				carried = &p.publication
			}
		}
		if err != nil {
			check.Equal(t, isRefusal(err) && message.IsText([]byte(reasonString(err))), true)
			return
		} else if carried == nil {
			return
		}
		for _, field := range carried.fields() {
			check.Equal(t, jsontext.Value(field.JSON).IsValid(), true)
		}
		if head == headConnect {
			stored := check.Must(decodeWill(will{carried, 1}.encode()))
			check.Equal(t, stored.fingerprint(), carried.fingerprint())
		}
	})
}

func FuzzState(f *testing.F) {
	f.Add((&session{expiry: 1, left: 2, pending: []pending{{3, true, 4}}}).encode())
	f.Add(will{&publication{topic: "t", payload: []byte("w")}, 1}.encode())
	f.Fuzz(func(t *testing.T, state []byte) {
		if s, err := decodeSession(state); err == nil {
			check.Equal(t, check.Must(decodeSession(s.encode())), s)
		}
		if w, err := decodeWill(state); err == nil && w.publication != nil {
			check.Equal(t, check.Must(decodeWill(w.encode())).fingerprint(), w.fingerprint())
		}
	})
}
