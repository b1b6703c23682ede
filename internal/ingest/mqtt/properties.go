package mqtt

import (
	"slices"

	"github.com/logplayer/logplayer/internal/base/limit"
)

// A property is the id of one of MQTT 5's.
type property byte

const (
	propPayloadFormat     property = 0x01
	propMessageExpiry     property = 0x02
	propContentType       property = 0x03
	propResponseTopic     property = 0x08
	propCorrelationData   property = 0x09
	propSubscriptionID    property = 0x0B
	propSessionExpiry     property = 0x11
	propAssignedClientID  property = 0x12
	propAuthMethod        property = 0x15
	propAuthData          property = 0x16
	propRequestProblem    property = 0x17
	propWillDelay         property = 0x18
	propRequestResponse   property = 0x19
	propServerReference   property = 0x1C
	propReasonString      property = 0x1F
	propReceiveMaximum    property = 0x21
	propTopicAliasMaximum property = 0x22
	propTopicAlias        property = 0x23
	propUser              property = 0x26
	propMaximumPacketSize property = 0x27
)

// These are the properties that each packet of a client's may have, apart from user properties, which all may.
var (
	ofMessage    = []property{propPayloadFormat, propMessageExpiry, propContentType, propResponseTopic, propCorrelationData}
	ofPublish    = append(slices.Clip(ofMessage), propTopicAlias)
	ofWill       = append(slices.Clip(ofMessage), propWillDelay)
	ofRelease    = []property{propReasonString}
	ofSubscribe  = []property{propSubscriptionID}
	ofDisconnect = []property{propSessionExpiry, propReasonString, propServerReference}
	ofConnect    = []property{
		propSessionExpiry, propAuthMethod, propAuthData, propRequestProblem, propRequestResponse, propReceiveMaximum,
		propTopicAliasMaximum, propMaximumPacketSize,
	}
)

// maxProperties bounds the bytes of a packet's, since they are several times as large once decoded.
const maxProperties = 256 << 10

// properties are those of one packet that the daemon uses. They point into the packet.
type properties struct {
	encoded []byte
	given   uint64 // a bit for each id

	contentType, responseTopic, correlationData []byte
	user                                        []userProperty
	sessionExpiry, willDelay, maxPacket         uint32
	topicAlias                                  uint16
	wantsNoReasons                              bool
}

type userProperty struct{ key, value []byte }

func (p *properties) has(id property) bool { return p.given&(1<<id) != 0 }

// properties reads none in MQTT 3.1.1.
func (r *reader) properties(v version, allowed []property) (p properties) {
	if v != version5 {
		return p
	}
	p.encoded = r.take(r.varint())
	if len(p.encoded) > maxProperties {
		r.fail(packetTooLarge, "its properties are over the limit of %s", limit.Size(maxProperties))
		return p
	}
	after := r.rest
	for r.rest = p.encoded; len(r.rest) > 0; {
		switch id := property(r.uint8()); {
		case id == propUser:
			p.user = append(p.user, userProperty{r.text(), r.text()})
		case !slices.Contains(allowed, id):
			r.fail(malformed, "it may not have the property 0x%02X", byte(id))
		case p.has(id):
			r.fail(protocolError, "it has the property 0x%02X twice", byte(id))
		default:
			p.given |= 1 << id
			if !p.readValue(r, id) {
				r.fail(protocolError, "the value of its property 0x%02X is out of range", byte(id))
			}
		}
	}
	if r.err == nil {
		r.rest = after
	}
	return p
}

func (p *properties) readValue(r *reader, id property) (isInRange bool) {
	switch id {
	case propContentType:
		p.contentType = r.text()
	case propResponseTopic:
		p.responseTopic = r.text()
	case propCorrelationData:
		p.correlationData = r.binary()
	case propSessionExpiry:
		p.sessionExpiry = r.uint32()
	case propWillDelay:
		p.willDelay = r.uint32()
	case propTopicAlias:
		p.topicAlias = r.uint16()
	case propMaximumPacketSize:
		p.maxPacket = r.uint32()
		return p.maxPacket > 0
	case propRequestProblem:
		wanted := r.uint8()
		p.wantsNoReasons = wanted == 0
		return wanted <= 1
	case propPayloadFormat, propRequestResponse:
		return r.uint8() <= 1
	case propReceiveMaximum:
		return r.uint16() > 0
	case propSubscriptionID:
		return r.varint() > 0
	case propTopicAliasMaximum:
		r.uint16()
	case propMessageExpiry:
		r.uint32()
	case propAuthData:
		r.binary()
	case propAuthMethod, propReasonString, propServerReference:
		r.text()
	}
	return true
}
