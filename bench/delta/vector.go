package delta

import "google.golang.org/protobuf/reflect/protoreflect"

// A vector is what the baselines decode into: plain slices, of which a field uses those that it
// needs. A null takes no room among the values.
type vector struct {
	ints    []int32
	longs   []int64
	floats  []float32
	doubles []float64
	strings []string // not copied, as in the product
	present []bool
	lengths []int32 // of each list or map
	fields  []vector
}

const timestamp = "google.protobuf.Timestamp"

// vectorOf returns an empty vector for messages of one type.
func vectorOf(message protoreflect.MessageDescriptor) vector {
	c := vector{fields: make([]vector, message.Fields().Len())}
	for i := range c.fields {
		if inner := message.Fields().Get(i).Message(); inner != nil && inner.FullName() != timestamp {
			c.fields[i] = vectorOf(inner)
		}
	}
	return c
}

func (c *vector) addInt(v int32)      { c.ints = append(c.ints, v) }
func (c *vector) addLong(v int64)     { c.longs = append(c.longs, v) }
func (c *vector) addFloat(v float32)  { c.floats = append(c.floats, v) }
func (c *vector) addDouble(v float64) { c.doubles = append(c.doubles, v) }
func (c *vector) addString(v string)  { c.strings = append(c.strings, v) }
func (c *vector) addLength(n int)     { c.lengths = append(c.lengths, int32(n)) }

func (c *vector) addTime(seconds int64, nanos int32) { c.addLong(seconds*1e6 + int64(nanos)/1e3) }

func (c *vector) addPresence(present bool) bool {
	c.present = append(c.present, present)
	return present
}

// reset keeps the memory.
func (c *vector) reset() {
	*c = vector{c.ints[:0], c.longs[:0], c.floats[:0], c.doubles[:0], c.strings[:0], c.present[:0], c.lengths[:0], c.fields}
	for i := range c.fields {
		c.fields[i].reset()
	}
}

// enumNames is indexed by number, for an enum with no gaps.
func enumNames(enum protoreflect.EnumDescriptor) []string {
	names := make([]string, enum.Values().Len())
	for i := range names {
		names[i] = string(enum.Values().ByNumber(protoreflect.EnumNumber(i)).Name())
	}
	return names
}
