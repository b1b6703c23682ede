package debezium

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A schema is one of Kafka Connect's.
type schema struct {
	kind string
	// inner has the members that describe an array's items, a map's entries or a struct's fields.
	inner    string
	optional bool
	name     string
	version  int
	// more has the members that follow the version, each after a comma.
	more string
}

// json writes the members in JsonConverter's order, since a key's bytes decide its partition. The field may be "".
func (s schema) json(field string) string {
	text := `{"type":"` + s.kind + `"` + s.inner + `,"optional":` + strconv.FormatBool(s.optional)
	if s.name != "" {
		text += `,"name":` + quote(s.name)
	}
	if s.version != 0 {
		text += `,"version":` + strconv.Itoa(s.version)
	}
	text += s.more
	if field != "" {
		text += `,"field":` + quote(field)
	}
	return text + "}"
}

func (s schema) orNull() schema {
	s.optional = true
	return s
}

func named(kind, name string) schema { return schema{kind: kind, name: name, version: 1} }

// with returns the schema with more members.
func (s schema) with(format string, args ...any) schema {
	s.more += "," + fmt.Sprintf(format, args...)
	return s
}

func structOf(name string, version int, fields ...string) schema {
	return schema{kind: "struct", inner: `,"fields":[` + strings.Join(fields, ",") + "]", name: name, version: version}
}

func required(kind, field string) string { return schema{kind: kind}.json(field) }
func optional(kind, field string) string { return schema{kind: kind, optional: true}.json(field) }

func enumOf(labels ...string) schema {
	return named("string", "io.debezium.data.Enum").with(`"parameters":{"allowed":%s}`, quote(strings.Join(labels, ",")))
}

func schemaHead(s schema) []byte { return []byte(`{"schema":` + s.json("") + `,"payload":`) }

func (t *Table) keySchema(name string) schema {
	var fields []string
	for _, i := range t.key {
		fields = append(fields, t.columns[i].json(t.columns[i].name))
	}
	return structOf(name+".Key", 0, fields...)
}

func (t *Table) envelopeSchema(name string) schema {
	var fields []string
	for i, c := range t.columns {
		c.optional = c.optional || !c.required && !slices.Contains(t.key, i)
		fields = append(fields, c.json(c.name))
	}
	row := structOf(name+".Value", 0, fields...).orNull()
	snapshot := enumOf("true", "first", "first_in_data_collection", "last_in_data_collection", "last", "false", "incremental").with(`"default":"false"`)
	common := []string{
		required("string", "version"), required("string", "connector"), required("string", "name"), required("int64", "ts_ms"),
		snapshot.orNull().json("snapshot"), required("string", "db"), optional("string", "sequence"), optional("int64", "ts_us"), optional("int64", "ts_ns"),
	}
	own := []string{
		required("string", "schema"), required("string", "table"), optional("int64", "txId"), optional("int64", "lsn"), optional("int64", "xmin"),
		optional("string", "origin"), optional("int64", "origin_lsn"),
	}
	if t.isOfMySQL {
		own = []string{
			optional("string", "table"), required("int64", "server_id"), optional("string", "gtid"), required("string", "file"), required("int64", "pos"),
			required("int32", "row"), optional("int64", "thread"), optional("string", "query"),
		}
	}
	source := structOf("io.debezium.connector."+t.connector()+".Source", 1, slices.Concat(common, own)...)
	transaction := structOf("event.block", 1, required("string", "id"), required("int64", "total_order"), required("int64", "data_collection_order"))
	return structOf(name+".Envelope", 2, row.json("before"), row.json("after"), source.json("source"), transaction.orNull().json("transaction"),
		required("string", "op"), optional("int64", "ts_ms"), optional("int64", "ts_us"), optional("int64", "ts_ns"))
}
