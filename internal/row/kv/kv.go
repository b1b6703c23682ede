// Package kv says what mutations mean to a key-value store. The reference shard and verify share it.
package kv

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/logplayer/logplayer/span"
)

// Key returns the key that a mutation is filed under. A record with no key gets its place in the
// log, in a form that sorts in the log's order.
func Key(log string, e span.Entry, m span.Mutation) []byte {
	if m.Key() != nil || m.Op() != span.OpPut {
		return m.Key()
	}
	return fmt.Appendf(nil, "%s/%020d/%07d", log, e.Index(), m.Ordinal())
}

// Integer reads a value that an add may go on from.
func Integer(value []byte) (int64, bool) {
	if len(value) > 64 { // parsing would copy it
		return 0, false
	}
	n, err := strconv.ParseInt(string(value), 10, 64)
	return n, err == nil
}

// Add returns the value after an add. A nil value is a missing key.
func Add(value []byte, delta int64) ([]byte, error) {
	n, ok := Integer(value)
	if !ok && value != nil {
		return nil, fmt.Errorf("it holds %.40q, which is not a 64-bit integer", value)
	}
	sum := n + delta
	if (sum > n) != (delta > 0) {
		return nil, errors.New("the sum overflows 64 bits")
	}
	return strconv.AppendInt(nil, sum, 10), nil
}
