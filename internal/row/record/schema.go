package record

import (
	"google.golang.org/protobuf/proto"

	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// Schema returns the schema of the table's JSON records.
func (t Table) Schema() (span.Schema, error) {
	described := &pb.Schema{Table: t.Name, Key: t.Key, Rescue: t.Rescue, DeadLetters: t.DeadLetters}
	for _, f := range t.Columns {
		described.Columns = append(described.Columns, &pb.Column{Name: f.Name, Type: f.String()})
	}
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(described)
	if err != nil {
		return span.Schema{}, err
	}
	return span.DecodeSchema(encoded)
}
