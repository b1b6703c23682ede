package delta

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/logplayer/logplayer/bench/delta/shapes"
)

// A shape is a kind of record.
type shape struct {
	name    string
	message protoreflect.MessageDescriptor
	// invent makes a record, whose first field is its number.
	invent    func(number int64, random *rand.Rand) proto.Message
	generated func(*vector) decoder
}

var (
	wide       = shape{"wide", new(shapes.Wide).ProtoReflect().Descriptor(), inventWide, generatedWide}
	nested     = shape{"nested", new(shapes.Nested).ProtoReflect().Descriptor(), inventNested, generatedNested}
	bothShapes = []shape{wide, nested}
)

// records returns the same n records each time, numbered from 0. They lie one after another in
// memory, as in an entry of the log.
func (s shape) records(n int) (records [][]byte, size int, err error) {
	random := rand.New(rand.NewPCG(1, 2))
	var all []byte
	ends := make([]int, n)
	for i := range ends {
		all, err = (proto.MarshalOptions{Deterministic: true}).MarshalAppend(all, s.invent(int64(i), random))
		if err != nil {
			return nil, 0, err
		}
		ends[i] = len(all)
	}
	for _, end := range ends {
		records, size = append(records, all[size:end]), end
	}
	return records, size, nil
}

// inventWide gives each column of integers its own range, from 4 bits to 46.
func inventWide(number int64, random *rand.Rand) proto.Message {
	wide := &shapes.Wide{Count0: number}
	m := wide.ProtoReflect()
	fields := m.Descriptor().Fields()
	for i := 1; i < fields.Len(); i++ {
		switch f := fields.Get(i); f.Kind() {
		case protoreflect.Int64Kind:
			m.Set(f, protoreflect.ValueOf(random.Int64N(16<<(i/4*3))))
		case protoreflect.Int32Kind:
			m.Set(f, protoreflect.ValueOf(random.Int32N(16<<(i/4))))
		case protoreflect.DoubleKind:
			m.Set(f, protoreflect.ValueOf(random.NormFloat64()))
		default:
			m.Set(f, protoreflect.ValueOf(random.Float32()))
		}
	}
	return wide
}

var words = strings.Fields("amber birch cedar delta ember fjord garnet harbour island juniper kestrel lantern meadow north orchard pebble")

func inventNested(number int64, random *rand.Rand) proto.Message {
	word := func() string { return words[random.IntN(len(words))] }
	m := &shapes.Nested{
		Id:       number,
		Customer: fmt.Sprintf("customer-%07d", random.IntN(1e6)),
		Note:     strings.Join([]string{word(), word(), word(), word(), word(), word()}, " "),
		Placed:   timestamppb.New(time.UnixMicro(1_750_000_000e6 + number*1000 + random.Int64N(1000))),
		Status:   shapes.Status(1 + random.IntN(3)),
		Payment:  &shapes.Nested_Voucher{Voucher: random.Int64N(1e9)},
		Labels:   map[string]string{"channel": word(), "region": word(), "campaign": word()},
	}
	if random.IntN(4) > 0 {
		m.Payment = &shapes.Nested_Card{Card: fmt.Sprintf("%016x", random.Uint64())}
	}
	if random.IntN(10) > 0 {
		m.Address = &shapes.Address{
			Street: fmt.Sprint(1+random.IntN(200), " ", word(), " street"), City: word(),
			Latitude: random.Float64()*180 - 90, Longitude: random.Float64()*360 - 180,
		}
	}
	for range 1 + random.IntN(5) {
		m.Items = append(m.Items, &shapes.Item{Sku: fmt.Sprintf("sku-%05d", random.IntN(1e4)), Quantity: 1 + random.Int32N(9), Price: float64(random.IntN(1e4)) / 100})
	}
	for range random.IntN(17) {
		m.Scores = append(m.Scores, random.Int32N(1000))
	}
	return m
}
