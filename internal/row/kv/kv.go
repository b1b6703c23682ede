// Package kv defines what mutations do to a key-value store. The reference shard and verify share it, so that they
// agree.
package kv

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/logplayer/logplayer/span"
)

// Key returns the key that a mutation is stored under. A put with no key gets its position in the log, in a form
// that sorts in the log's order.
func Key(log string, e span.Entry, m span.Mutation) []byte {
	if m.Key() != nil || m.Op() != span.OpPut {
		return m.Key()
	}
	return fmt.Appendf(nil, "%s/%020d/%07d", log, e.Index(), m.Ordinal())
}

// Integer parses a stored value that an add is applied to.
func Integer(value []byte) (int64, bool) {
	if len(value) > 64 { // too long for an integer, and parsing would copy it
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
