package kafka

import "time"

// trueTime undoes an overflow in franz-go, which multiplies a record's milliseconds by a million in 64 bits, and so
// turns any time after the year 2262 into an earlier one. A million is 15,625 × 2⁶. Multiplying by an odd number can be
// undone modulo 2⁶⁴, so only the top six bits are lost.
func trueTime(fetched time.Time) time.Time {
	if fetched.IsZero() { // the oldest format has no timestamp, for which Kafka's later ones have -1
		return time.UnixMilli(-1)
	}
	const inverseOf15625 = 0x790fb65668c26139
	return time.UnixMilli(fetched.UnixNano() * inverseOf15625 >> 6)
}
