package record

import (
	"slices"

	"github.com/logplayer/logplayer/internal/row/column"
)

// These columns keep what a protocol sends beside a message's payload. A table gains them with its first such message.
var (
	// KafkaColumns have a key or a header's value as text if it is that, and otherwise as bytes.
	KafkaColumns = []column.Field{
		fieldOf("kafka_timestamp", column.Timestamp), fieldOf("kafka_key", column.String), fieldOf("kafka_key_bytes", column.Binary),
		{Name: "kafka_headers", Type: column.ArrayOf(column.StructOf(
			fieldOf("key", column.String), fieldOf("value", column.String), fieldOf("bytes", column.Binary),
		))},
	}
	// KafkaSourceColumns also say where a record lies in its topic.
	KafkaSourceColumns = append(slices.Clip(KafkaColumns), fieldOf("kafka_partition", column.Integer), fieldOf("kafka_offset", column.Long))
	MQTTColumns        = []column.Field{fieldOf("mqtt_topic", column.String)}
	// MQTTPropertyColumns also have the properties of an MQTT 5 message. A table gains them only once a message has any.
	MQTTPropertyColumns = append(slices.Clip(MQTTColumns),
		fieldOf("mqtt_content_type", column.String), fieldOf("mqtt_response_topic", column.String), fieldOf("mqtt_correlation_data", column.Binary),
		column.Field{Name: "mqtt_user_properties", Type: column.ArrayOf(column.StructOf(fieldOf("key", column.String), fieldOf("value", column.String)))},
	)
)

// ProtocolColumnsOf returns those that a table has. Nobody has declared them, so a config that is read again lacks them.
func ProtocolColumnsOf(t Table) []column.Field {
	return slices.DeleteFunc(slices.Clone(t.Columns), func(f column.Field) bool {
		return column.Find(KafkaSourceColumns, f.Name) < 0 && column.Find(MQTTPropertyColumns, f.Name) < 0
	})
}
