package debezium

import (
	"bytes"
	"encoding/binary"
	"math/big"
	"math/bits"
	"strconv"
)

// decimalOf takes a precision of 0 for none.
func decimalOf(precision, scale int32) fieldType {
	s := named("bytes", "org.apache.kafka.connect.data.Decimal")
	if precision == 0 {
		s = s.with(`"parameters":{"scale":"%d"}`, scale)
	} else {
		s = s.with(`"parameters":{"scale":"%d","connect.decimal.precision":"%d"}`, scale, precision)
	}
	return fieldType{schema: s, zero: `"AA=="`, convert: func(b, text []byte) ([]byte, bool) {
		var buffer [40]byte
		digits, has := cutDecimal(buffer[:0], text, int(scale))
		if has > int(scale) {
			return b, false
		}
		for ; has < int(scale); has++ {
			digits = append(digits, '0')
		}
		return appendUnscaled(b, digits)
	}}
}

var variableDecimal = fieldType{
	schema: structOf("io.debezium.data.VariableScaleDecimal", 1, required("int32", "scale"), required("bytes", "value")).with(`"doc":"Variable scaled decimal"`),
	zero:   `{"scale":0,"value":"AA=="}`,
	convert: func(b, text []byte) ([]byte, bool) {
		var buffer [40]byte
		digits, scale := cutDecimal(buffer[:0], text, 0)
		b = strconv.AppendInt(append(b, `{"scale":`...), int64(scale), 10)
		b, ok := appendUnscaled(append(b, `,"value":`...), digits)
		return append(b, '}'), ok
	},
}

// cutDecimal appends a number's sign and digits, and returns their scale. It drops zeros at their end, down to a scale.
func cutDecimal(b, text []byte, least int) (digits []byte, scale int) {
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	digits, scale = append(append(b, whole...), fraction...), len(fraction)
	if string(digits) == "0" {
		return digits, least
	}
	for scale > least && bytes.HasSuffix(digits, []byte("0")) {
		digits, scale = digits[:len(digits)-1], scale-1
	}
	return digits, scale
}

// appendUnscaled appends an integer in two's complement, in as few bytes as hold it.
func appendUnscaled(b, digits []byte) ([]byte, bool) {
	if n, err := strconv.ParseInt(string(digits), 10, 64); err == nil {
		var value [8]byte
		binary.BigEndian.PutUint64(value[:], uint64(n))
		return appendBytes(b, value[7-bits.Len64(uint64(n^n>>63))/8:]), true
	}
	n, ok := new(big.Int).SetString(string(digits), 10)
	if !ok {
		return b, false
	}
	isNegative := n.Sign() < 0
	if isNegative {
		n.Not(n)
	}
	value := n.FillBytes(make([]byte, n.BitLen()/8+1))
	for i := 0; isNegative && i < len(value); i++ {
		value[i] = ^value[i]
	}
	return appendBytes(b, value), true
}
