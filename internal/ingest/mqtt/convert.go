package mqtt

import (
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/ingest/message"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/span"
)

// A converter makes transactions of publications. It is for one goroutine.
type converter struct {
	routes Routes
	log    *writer.Writer
	// There are two, so that a table gains the columns of properties only if it needs them.
	plain, withProperties message.Converter
}

func newConverter(routes Routes, log *writer.Writer) *converter {
	c := &converter{routes: routes, log: log}
	c.plain.Columns, c.withProperties.Columns = record.MQTTColumns, record.MQTTPropertyColumns
	return c
}

// transaction returns a publication's, and what is to be counted once that is appended. Its error is a refusal, unless
// the log has failed.
func (c *converter) transaction(p *publication) (t span.Transaction, tally writer.Tally, err error) {
	table, err := c.routes.tableOf(p.topic)
	if err != nil {
		return t, nil, refusal{topicInvalid, err}
	}
	fields, records := p.fields(), &c.plain
	if len(fields) > len(record.MQTTColumns) {
		records = &c.withProperties
	}
	if err := records.Begin(c.log, table); reasonOf(err, unspecified) == implementationSpecific {
		return t, nil, refusal{implementationSpecific, err}
	} else if err != nil {
		return t, nil, err
	}
	payload := p.payload
	if len(payload) == 0 {
		payload = nil // MQTT has no other way to send none
	}
	m, err := records.Put(payload, fields)
	if err == nil {
		t, err = span.NewTransaction(m)
	}
	tally = records.End()
	if err == nil && len(t.Bytes()) > c.log.MaxEntry() {
		err = fmt.Errorf("it is over the limit of %s for an entry of this log", limit.Size(c.log.MaxEntry()))
	}
	if err != nil {
		return t, nil, refusal{payloadInvalid, fmt.Errorf("table %q refuses a message to %.100q: %w", table, p.topic, err)}
	}
	return t, tally, nil
}

func (p *publication) fields() []message.Field {
	fields := []message.Field{{Name: "mqtt_topic", JSON: message.AppendText(nil, []byte(p.topic))}}
	if p.has(propContentType) {
		fields = append(fields, message.Field{Name: "mqtt_content_type", JSON: message.AppendText(nil, p.contentType)})
	}
	if p.has(propResponseTopic) {
		fields = append(fields, message.Field{Name: "mqtt_response_topic", JSON: message.AppendText(nil, p.responseTopic)})
	}
	if p.has(propCorrelationData) {
		fields = append(fields, message.Field{Name: "mqtt_correlation_data", JSON: message.AppendBytes(nil, p.correlationData)})
	}
	if len(p.user) == 0 {
		return fields
	}
	var list []byte
	for _, u := range p.user {
		list = message.AppendText(append(list, `,{"key":`...), u.key)
		list = append(message.AppendText(append(list, `,"value":`...), u.value), '}')
	}
	list[0] = '['
	return append(fields, message.Field{Name: "mqtt_user_properties", JSON: append(list, ']')})
}

// fingerprint covers all that a record keeps of a publication. Sessions store it, so it must not change.
func (p *publication) fingerprint() uint64 {
	head := appendBinary(appendBinary(appendBinary(appendBinary(nil, p.topic), p.contentType), p.responseTopic), p.correlationData)
	var user []byte
	for _, u := range p.user {
		user = appendBinary(appendBinary(user, u.key), u.value)
	}
	var digest xxhash.Digest
	digest.Reset()
	_, _ = digest.Write(appendWithVarint(head, user)) // which never fails
	_, _ = digest.Write(p.payload)
	return digest.Sum64()
}
