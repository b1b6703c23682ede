package record_test

import (
	"math/rand/v2"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/descriptor"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/internal/testkit/check"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// checkAgreement returns a function that fails unless the log takes just the records that a target can decode.
func checkAgreement() func(*testing.T, []byte) {
	described := &pb.Schema{Table: "t", Message: &pb.MessageType{Name: string(all.FullName()), Descriptors: descriptor.Files(all)}}
	for _, f := range allFormat.Fields {
		described.Columns = append(described.Columns, &pb.Column{Name: f.Name, Type: f.String()})
	}
	trial := check.Must(new(record.Checker).Begin(check.Must(span.DecodeSchema(check.Must(proto.Marshal(described))))))
	batch := column.NewBatch(allFormat.Fields)
	decoder := check.Must(allFormat.NewDecoder(batch))
	return func(t *testing.T, encoded []byte) {
		batch.Reset()
		_, refused := trial.Check(new(span.Put("t", nil, encoded)))
		if undecodable := decoder.Decode(encoded, batch.AddRow()); (refused == nil) != (undecodable == nil) {
			t.Fatalf("of %x the log says %v, and a target %v", encoded, refused, undecodable)
		}
	}
}

func TestTheLogTakesJustWhatATargetDecodes(t *testing.T) {
	r, agree := rand.New(rand.NewPCG(5, 6)), checkAgreement()
	for range 300 {
		encoded := generate(r, all)
		encoded = encoded[:min(len(encoded), 80)] // the longer it is, the likelier a field that is always decoded
		for end := range encoded {
			agree(t, encoded[:end])
			at := r.IntN(end + 1)
			flip := byte(1 << r.IntN(8))
			encoded[at] ^= flip
			agree(t, encoded[:end+1])
			encoded[at] ^= flip
		}
	}
}

func FuzzCheck(f *testing.F) {
	r := rand.New(rand.NewPCG(7, 8))
	for range 30 {
		f.Add(generate(r, all))
	}
	f.Fuzz(checkAgreement())
}
