package mqtt

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/ingest/listen"
	"github.com/logplayer/logplayer/internal/log/writer"
)

// A reason is one of MQTT 5's reason codes.
type reason byte

const (
	success                reason = 0x00
	noSubscription         reason = 0x11
	unspecified            reason = 0x80
	malformed              reason = 0x81
	protocolError          reason = 0x82
	implementationSpecific reason = 0x83
	unsupportedVersion     reason = 0x84
	clientIDInvalid        reason = 0x85
	badPassword            reason = 0x86
	notAuthorized          reason = 0x87
	serverUnavailable      reason = 0x88
	badAuthMethod          reason = 0x8C
	keepAliveTimeout       reason = 0x8D
	takenOver              reason = 0x8E
	topicInvalid           reason = 0x90
	idNotFound             reason = 0x92
	receiveMaximumExceeded reason = 0x93
	aliasInvalid           reason = 0x94
	packetTooLarge         reason = 0x95
	quotaExceeded          reason = 0x97
	payloadInvalid         reason = 0x99
)

// returnCodes are what a CONNACK of 3.1.1 has for each reason. For any other, the connection is just closed.
var returnCodes = map[reason]byte{
	success: 0, unsupportedVersion: 1, clientIDInvalid: 2, serverUnavailable: 3, quotaExceeded: 3, badPassword: 4,
	notAuthorized: 5, topicInvalid: 5, payloadInvalid: 5, implementationSpecific: 5,
}

// A refusal is an error that the client has caused.
type refusal struct {
	code reason
	error
}

func (r refusal) Unwrap() error { return r.error }

func refuse(code reason, format string, args ...any) error {
	return refusal{code, fmt.Errorf(format, args...)}
}

func isRefusal(err error) bool {
	_, is := errors.AsType[refusal](err)
	return is
}

func reasonOf(err error, otherwise reason) reason {
	if r, ok := errors.AsType[refusal](err); ok {
		return r.code
	} else if err == nil {
		return success
	} else if errors.Is(err, listen.ErrTooLarge) {
		return packetTooLarge
	}
	switch status.Code(writer.ToStatus(err)) {
	case codes.Unauthenticated:
		return badPassword
	case codes.PermissionDenied:
		return notAuthorized
	case codes.ResourceExhausted:
		return quotaExceeded
	case codes.FailedPrecondition, codes.InvalidArgument:
		return implementationSpecific
	}
	return otherwise
}

const maxReasonString = 500

// reasonString has no control characters, since clients take those for a malformed packet.
func reasonString(err error) string {
	if err == nil {
		return ""
	}
	text := strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, words.Error(err))
	return strings.ToValidUTF8(text[:min(len(text), maxReasonString)], "")
}

// A dialect encodes answers as one client has asked for them.
type dialect struct {
	version        version
	maxPacket      uint32 // 0 stands for any size
	wantsNoReasons bool
}

func (d dialect) takes(packet []byte) bool {
	return d.maxPacket == 0 || uint64(len(packet)) <= uint64(d.maxPacket)
}

// explained returns a packet of MQTT 5 that has a reason string between two parts, unless the client would not take that.
func (d dialect) explained(head byte, before []byte, why string, after []byte) []byte {
	var properties []byte
	if why != "" && (!d.wantsNoReasons || head == headConnAck || head == headDisconnect) {
		properties = appendBinary([]byte{byte(propReasonString)}, why)
	}
	packet := appendWithVarint([]byte{head}, append(appendWithVarint(before, properties), after...))
	if properties != nil && !d.takes(packet) {
		return d.explained(head, before, "", after)
	}
	return packet
}

// appendAck appends a PUBACK, PUBREC or PUBCOMP.
func (d dialect) appendAck(out []byte, head byte, id uint16, code reason, why string) []byte {
	if code == success || d.version != version5 {
		return binary.BigEndian.AppendUint16(append(out, head, 2), id)
	}
	return append(out, d.explained(head, append(binary.BigEndian.AppendUint16(nil, id), byte(code)), why, nil)...)
}

func (d dialect) answerSubscribe(s subscribe) []byte {
	id := binary.BigEndian.AppendUint16(nil, s.id)
	each := func(code reason) []byte { return bytes.Repeat([]byte{byte(code)}, s.filters) }
	switch {
	case d.version == version5 && s.isUndo:
		return d.explained(headUnsubAck, id, "", each(noSubscription))
	case d.version == version5:
		return d.explained(headSubAck, id, reasonString(errNoSubscriptions), each(implementationSpecific))
	case s.isUndo:
		return appendWithVarint([]byte{headUnsubAck}, id)
	}
	return appendWithVarint([]byte{headSubAck}, append(id, each(unspecified)...))
}

var errNoSubscriptions = errors.New("LogPlayer takes messages into its log, and has no subscriptions")

// A welcome is what a CONNACK says to a client that is let in.
type welcome struct {
	isPresent  bool
	assignedID string
	maxPacket  int
	// expiry is 0 unless the session gets less than the client has asked for.
	expiry uint32
}

func (d dialect) welcome(w welcome) []byte {
	body := []byte{0, byte(success)}
	if w.isPresent {
		body[0] = 1
	}
	if d.version == version5 {
		p := binary.BigEndian.AppendUint16([]byte{byte(propReceiveMaximum)}, receiveMaximum)
		p = binary.BigEndian.AppendUint16(append(p, byte(propTopicAliasMaximum)), maxAliases)
		p = binary.BigEndian.AppendUint32(append(p, byte(propMaximumPacketSize)), uint32(w.maxPacket))
		if w.assignedID != "" {
			p = appendBinary(append(p, byte(propAssignedClientID)), w.assignedID)
		}
		if w.expiry != 0 {
			p = binary.BigEndian.AppendUint32(append(p, byte(propSessionExpiry)), w.expiry)
		}
		body = appendWithVarint(body, p)
	}
	return appendWithVarint([]byte{headConnAck}, body)
}

// turnAway returns the CONNACK for an error, or nil if there is none.
func (d dialect) turnAway(err error) []byte {
	code := reasonOf(err, serverUnavailable)
	if d.version == version5 {
		return d.explained(headConnAck, []byte{0, byte(code)}, reasonString(err), nil)
	} else if old, ok := returnCodes[code]; ok && d.version == version311 {
		return []byte{headConnAck, 2, 0, old}
	}
	return nil
}

// farewell returns the DISCONNECT for an error, or nil if there is none.
func (d dialect) farewell(err error) []byte {
	if d.version != version5 || err == nil {
		return nil
	}
	return d.explained(headDisconnect, []byte{byte(reasonOf(err, unspecified))}, reasonString(err), nil)
}
