//go:build postgres

package postgres_test

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/descriptor"
	"github.com/logplayer/logplayer/internal/testkit/check"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// registered returns a function that gives mutations the schema of a registered table.
func (r *rig) registered(described *pb.Schema, columns string) func(span.Mutation) span.Mutation {
	for _, f := range check.Must(column.ParseList(columns)) {
		described.Columns = append(described.Columns, &pb.Column{Name: f.Name, Type: f.String()})
	}
	schema := check.Must(span.DecodeSchema(check.Must(proto.Marshal(described))))
	r.schemas = r.schemas.With(schema)
	return func(m span.Mutation) span.Mutation { return m.WithSchema(schema.ID()) }
}

func TestARegisteredTableWithAKeyGetsAColumnOfEachType(t *testing.T) {
	for _, n := range sizes {
		r := newRig(t)
		of := r.registered(&pb.Schema{Table: "t", Key: []string{"id"}, Rescue: true}, "id:long,ok:boolean not null,b:byte,s:short,i:integer,f:float,d:double,"+
			"p:decimal(6,2),text:string,data:binary,day:date(days),at:timestamp(Asia/Tokyo),ntz:timestamp_ntz,doc:json,"+
			"deep:array<struct<`a b`:map<long,double>,A:binary,a:json,at:timestamp(s)>>")
		r.apply(many(n, func(i int) span.Mutation {
			return of(put("t", fmt.Sprint(i), fmt.Sprintf(`{"id":"%d","ok":false,"b":-128,"s":"7","i":1e3,"f":0.1,"d":"-Infinity","p":1.5,"text":"",
				"data":"AP8=","day":1,"at":"2024-03-05","ntz":"0001-01-01T00:00:00.000001","doc":{"z": "\u0000", "a":1e999999},"other":1,
				"deep":[{"a b":{"1":"NaN","2":2},"A":"AP8=","a":[{}],"at":1},null,{}]}`, i)))
		})...)
		r.want("SELECT string_agg(format_type(atttypid, atttypmod), ',' ORDER BY attnum) FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 0",
			"bigint,boolean,smallint,smallint,integer,real,double precision,numeric(6,2),text,bytea,date,timestamp with time zone,timestamp without time zone,json,jsonb,json")
		r.want("SELECT DISTINCT ok, b, s, i, f, d, p, text = '', data, day, at AT TIME ZONE 'UTC', ntz, doc::text, _rescued::text, deep FROM t",
			`f|-128|7|1000|0.1|-Infinity|1.50|t|\x00ff|1970-01-02|2024-03-04 15:00:00|0001-01-01 00:00:00.000001|{"z": "\u0000", "a":1e999999}|{"other":1}|`+
				`[{"A": "AP8=", "a": [{}], "at": "1970-01-01T00:00:01.000000Z", "a b": {"1": "NaN", "2": 2}}, null, {}]`)
		r.want("SELECT count(DISTINCT id) FROM t", fmt.Sprint(n))
		r.rejects(`column "text" has a NUL`, of(put("t", "0", `{"id":0,"ok":true,"text":"\u0000"}`)))
	}
}

func TestARegisteredTableKeepsItsKeyAndNamesAsItGrows(t *testing.T) {
	r := newRig(t)
	long := strings.Repeat("é", 40)
	columns := "xmin:binary,`a \"b\"; --`:timestamp,Code:string,code:string,_rescued:long," + long + "1:long," + long + "2:long"
	key := []string{`a "b"; --`, "xmin"}
	of := r.registered(&pb.Schema{Table: "t", Key: key}, columns)
	const first, second = `["2024-01-01T00:00:00.000000Z","\\x01"]`, `["2024-01-01T00:00:00.000000Z","\\x02"]`
	r.apply(of(put("t", first, `{"xmin":"AQ==","a \"b\"; --":"2024-01-01T00:00:00Z","code":"gone"}`)),
		of(put("t", second, `{"xmin":"Ag==","a \"b\"; --":"2024-01-01T00:00:00Z","code":"old"}`)))
	of = r.registered(&pb.Schema{Table: "t", Key: key}, columns+",xmin_2:long")
	r.apply(of(span.Delete("t", []byte(first))),
		of(put("t", second, `{"xmin":"Ag==","a \"b\"; --":"2024-01-01 01:00:00+01","Code":"A","code":"a","_rescued":1,"`+long+`2":2,"xmin_2":3}`)))
	r.want(`SELECT xmin_2, "Code", code, _rescued_2, `+long[:60]+`_2, xmin_2_2 FROM t`, `\x02|A|a|1|2|3`)
	r.want("SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 't'::regclass AND contype = 'p'", `PRIMARY KEY ("a ""b""; --", xmin_2)`)
	r.apply(of(span.Truncate("t")))
	r.want("SELECT count(*) FROM t", "0")
}

func TestProtobufRecordsArriveWithAndWithoutAKey(t *testing.T) {
	r := newRig(t)
	duration := &durationpb.Duration{Seconds: 1 << 60}
	message := &pb.MessageType{Name: "google.protobuf.Duration", Descriptors: descriptor.Files(duration.ProtoReflect().Descriptor())}
	keyed := r.registered(&pb.Schema{Table: "keyed", Key: []string{"seconds"}, Message: message}, "seconds:long,nanos:integer")
	plain := r.registered(&pb.Schema{Table: "plain", Message: message}, "seconds:long,nanos:integer")
	value := string(check.Must(proto.Marshal(duration)))
	r.apply(keyed(put("keyed", "1152921504606846976", value)), plain(put("plain", "a", value)), plain(put("plain", "b", "")), put("plain", "c", "{}"))
	r.want("SELECT * FROM keyed", "1152921504606846976|0")
	r.want("SELECT value FROM plain ORDER BY key", `{"nanos": 0, "seconds": 1152921504606846976}`, `{"nanos": 0, "seconds": 0}`, "{}")
}
