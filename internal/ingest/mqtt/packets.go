package mqtt

import (
	"fmt"
	"strings"
)

// A version is a protocol level, as a CONNECT names it.
type version byte

const (
	version311 version = 4
	version5   version = 5
)

// These are the first bytes of packets: a type, and the flags that it must have. Only those of a PUBLISH vary.
const (
	headConnect     = 0x10
	headConnAck     = 0x20
	headPublish     = 0x30
	headPubAck      = 0x40
	headPubRec      = 0x50
	headPubRel      = 0x62
	headPubComp     = 0x70
	headSubscribe   = 0x82
	headSubAck      = 0x90
	headUnsubscribe = 0xA2
	headUnsubAck    = 0xB0
	headPingReq     = 0xC0
	headPingResp    = 0xD0
	headDisconnect  = 0xE0
)

func isPublish(head byte) bool { return head&0xF0 == headPublish }

// A publication is an application message, from a PUBLISH or a will. Like each packet, it points into the bytes that it
// was read from.
type publication struct {
	topic   string
	payload []byte
	properties
}

type connect struct {
	version         version
	isClean         bool
	keepAlive       uint16
	clientID, token string
	will            *publication
	properties
}

type publish struct {
	publication
	qos   byte
	isDup bool
	id    uint16
}

type release struct{ id uint16 }

// A subscribe is a SUBSCRIBE, or an UNSUBSCRIBE.
type subscribe struct {
	isUndo  bool
	id      uint16
	filters int
}

type ping struct{}

type disconnect struct {
	code reason
	properties
}

// parseConnect returns what it has read even if it fails, since the version decides on the form of the refusal.
func parseConnect(body []byte) (c connect, err error) {
	const reserved, clean, hasWill, willQoS, willRetain, hasPassword, hasUser = 0x01, 0x02, 0x04, 0x18, 0x20, 0x40, 0x80
	r := reader{rest: body}
	name, level, flags := r.binary(), version(r.uint8()), r.uint8()
	c.version = version311
	if string(name) != "MQTT" || level != version311 && level != version5 {
		return c, refuse(unsupportedVersion, "it speaks level %d of the protocol %.10q, and the daemon speaks MQTT 3.1.1 and 5", level, name)
	}
	c.version, c.isClean, c.keepAlive = level, flags&clean != 0, r.uint16()
	if flags&reserved != 0 || flags&willQoS == willQoS || flags&hasWill == 0 && flags&(willQoS|willRetain) != 0 {
		r.fail(malformed, "its flags 0x%02X do not go together", flags)
	}
	c.properties = r.properties(c.version, ofConnect)
	c.clientID = string(r.text())
	if flags&hasWill != 0 {
		c.will = r.will(c.version)
	}
	if flags&hasUser != 0 {
		r.text()
	}
	if flags&hasPassword != 0 {
		c.token = string(r.binary())
	}
	return c, inPacket(headConnect, r.end())
}

func (r *reader) will(v version) *publication {
	return &publication{properties: r.properties(v, ofWill), topic: r.topic(false), payload: r.binary()}
}

func (r *reader) topic(mayBeEmpty bool) string {
	topic := string(r.text())
	if topic == "" && !mayBeEmpty || strings.ContainsAny(topic, "+#") {
		r.fail(topicInvalid, "its topic %.100q is empty or has a wildcard", topic)
	}
	return topic
}

func (r *reader) packetID() uint16 {
	id := r.uint16()
	if id == 0 {
		r.fail(protocolError, "its packet id is 0")
	}
	return id
}

// parse reads any packet that may follow a CONNECT.
func parse(v version, head byte, body []byte) (packet any, err error) {
	r := reader{rest: body}
	switch {
	case isPublish(head):
		packet = r.publish(v, head)
	case head == headPubRel:
		packet = release{r.packetID()}
		r.outcome(v, ofRelease)
	case head == headSubscribe || head == headUnsubscribe:
		packet = r.subscribe(v, head == headUnsubscribe)
	case head == headPingReq:
		packet = ping{}
	case head == headDisconnect:
		code, properties := r.outcome(v, ofDisconnect)
		packet = disconnect{code, properties}
	default:
		r.fail(protocolError, "a client that publishes does not send that after its CONNECT, or not with those flags")
	}
	return packet, inPacket(head, r.end())
}

func (r *reader) publish(v version, head byte) *publish {
	p := &publish{qos: head >> 1 & 3, isDup: head&8 != 0}
	if p.qos == 3 {
		r.fail(malformed, "its QoS is 3")
	}
	p.topic = r.topic(v == version5)
	if p.qos > 0 {
		p.id = r.packetID()
	}
	p.properties = r.properties(v, ofPublish)
	if p.topic == "" && !p.has(propTopicAlias) {
		r.fail(protocolError, "it has neither a topic nor an alias")
	}
	p.payload = r.take(len(r.rest))
	return p
}

func (r *reader) subscribe(v version, isUndo bool) subscribe {
	s := subscribe{isUndo: isUndo, id: r.packetID()}
	r.properties(v, ofSubscribe)
	for ; len(r.rest) > 0; s.filters++ {
		r.text()
		if !isUndo {
			r.uint8() // its options
		}
	}
	if s.filters == 0 {
		r.fail(protocolError, "it has no topic filter")
	}
	return s
}

// outcome reads the reason code and the properties that may end a packet in MQTT 5.
func (r *reader) outcome(v version, allowed []property) (code reason, p properties) {
	if v == version5 && len(r.rest) > 0 {
		code = reason(r.uint8())
	}
	if len(r.rest) > 0 {
		p = r.properties(v, allowed)
	}
	return code, p
}

var packetNames = strings.Fields("0 CONNECT CONNACK PUBLISH PUBACK PUBREC PUBREL PUBCOMP SUBSCRIBE SUBACK UNSUBSCRIBE UNSUBACK PINGREQ PINGRESP DISCONNECT AUTH")

func inPacket(head byte, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("a packet of the type %s: %w", packetNames[head>>4], err)
}
