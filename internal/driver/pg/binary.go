package pg

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math"
	"slices"
	"strconv"
	"time"
)

// A BinaryEncoder appends a value in the binary form of its type, which a server reads in half the time of the text. It
// takes only the usual spelling of a valid value, and reports false for any other, which is left to the server to judge.
type BinaryEncoder func(b, text []byte) ([]byte, bool)

// BinaryEncoders has those of the common types, by their names with no length or precision.
var BinaryEncoders = map[string]BinaryEncoder{
	"text": appendText, "character varying": appendText, "bpchar": appendText, "json": appendText,
	"smallint": integerOf(16), "integer": integerOf(32), "bigint": integerOf(64), "real": floatOf(32), "double precision": floatOf(64),
	"boolean": appendBoolean, "numeric": appendNumeric, "jsonb": appendJSONB, "bytea": appendBytea, "uuid": appendUUID,
	"date": appendDate, "timestamp without time zone": appendTimestamp, "timestamp with time zone": appendTimestampInUTC,
}

func appendText(b, text []byte) ([]byte, bool) { return append(b, text...), true }

func appendJSONB(b, text []byte) ([]byte, bool) {
	const version = 1
	return append(append(b, version), text...), true
}

func appendBoolean(b, text []byte) ([]byte, bool) {
	if string(text) == "t" {
		return append(b, 1), true
	}
	return append(b, 0), string(text) == "f"
}

func appendBits(b []byte, value uint64, bits int) []byte {
	return binary.BigEndian.AppendUint64(b, value<<(64-bits))[:len(b)+bits/8]
}

func integerOf(bits int) BinaryEncoder {
	return func(b, text []byte) ([]byte, bool) {
		n, err := strconv.ParseInt(string(text), 10, bits)
		return appendBits(b, uint64(n), bits), err == nil
	}
}

func floatOf(bits int) BinaryEncoder {
	return func(b, text []byte) ([]byte, bool) {
		f, err := strconv.ParseFloat(string(text), bits)
		// The server refuses a number that rounds to 0, and has its own spelling of those that are not finite.
		ok := err == nil && (f != 0 || string(text) == "0") && !bytes.ContainsAny(text, "nNxX_")
		if bits == 32 {
			return binary.BigEndian.AppendUint32(b, math.Float32bits(float32(f))), ok
		}
		return binary.BigEndian.AppendUint64(b, math.Float64bits(f)), ok
	}
}

func appendBytea(b, text []byte) ([]byte, bool) {
	digits, isHex := bytes.CutPrefix(text, []byte(`\x`))
	b, err := hex.AppendDecode(b, digits)
	return b, isHex && err == nil
}

func appendUUID(b, text []byte) ([]byte, bool) {
	if len(text) != 36 || text[8] != '-' || text[13] != '-' || text[18] != '-' || text[23] != '-' {
		return b, false
	}
	var err error
	for _, digits := range [...][]byte{text[:8], text[9:13], text[14:18], text[19:23], text[24:]} {
		if err == nil {
			b, err = hex.AppendDecode(b, digits)
		}
	}
	return b, err == nil
}

// decimal reads a few digits as if zeros followed up to a width. It is negative if there is anything else.
func decimal(digits []byte, width int) (n int) {
	for _, c := range digits {
		if c-'0' > 9 {
			return math.MinInt32
		}
		n = 10*n + int(c-'0')
	}
	for range width - len(digits) {
		n *= 10
	}
	return n
}

// appendNumeric writes digits in base 10,000, grouped outwards from the point. The server strips the zeros at either end.
func appendNumeric(b, text []byte) ([]byte, bool) {
	const group, negative, maxText = 4, 0x4000, 1000
	text, isNegative := bytes.CutPrefix(text, []byte("-"))
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	if len(whole) == 0 || len(text) > maxText {
		return b, false
	}
	groups, sign := (len(whole)+group-1)/group, 0
	if isNegative {
		sign = negative
	}
	for _, word := range [...]int{groups + (len(fraction)+group-1)/group, groups - 1, sign, len(fraction)} {
		b = binary.BigEndian.AppendUint16(b, uint16(word))
	}
	all := 0
	for size := len(whole) - group*(groups-1); len(whole) > 0; whole, size = whole[size:], group {
		n := decimal(whole[:size], 0)
		b, all = binary.BigEndian.AppendUint16(b, uint16(n)), all|n
	}
	for digits := range slices.Chunk(fraction, group) {
		n := decimal(digits, group)
		b, all = binary.BigEndian.AppendUint16(b, uint16(n)), all|n
	}
	return b, all >= 0
}

// daysOf returns the days from 2000-01-01 to a date that is spelled like that.
func daysOf(text []byte) (days int64, ok bool) {
	const secondsBefore2000, secondsPerDay = 946_684_800, 86_400
	if len(text) != len(time.DateOnly) || text[4] != '-' || text[7] != '-' {
		return 0, false
	}
	year, month, day := decimal(text[:4], 0), decimal(text[5:7], 0), decimal(text[8:], 0)
	t := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	return (t.Unix() - secondsBefore2000) / secondsPerDay, year > 0 && 1 <= month && month <= 12 && day >= 1 && (day <= 28 || t.Day() == day)
}

func appendDate(b, text []byte) ([]byte, bool) {
	days, ok := daysOf(text)
	return appendBits(b, uint64(days), 32), ok
}

func appendTimestamp(b, text []byte) ([]byte, bool) {
	const whole, fractionDigits = len(time.DateTime), 6
	if len(text) < whole || len(text) > whole+1+fractionDigits || text[10] != ' ' || text[13] != ':' || text[16] != ':' {
		return b, false
	}
	days, ok := daysOf(text[:10])
	fraction, hasPoint := bytes.CutPrefix(text[whole:], []byte("."))
	hour, minute, second, micros := decimal(text[11:13], 0), decimal(text[14:16], 0), decimal(text[17:whole], 0), decimal(fraction, fractionDigits)
	ok = ok && hasPoint == (len(fraction) > 0) && hour|minute|second|micros >= 0 && hour < 24 && minute < 60 && second < 60
	return appendBits(b, uint64((days*86_400+int64(hour*3600+minute*60+second))*1e6+int64(micros)), 64), ok
}

func appendTimestampInUTC(b, text []byte) ([]byte, bool) {
	text, inUTC := bytes.CutSuffix(text, []byte("+00"))
	b, ok := appendTimestamp(b, text)
	return b, ok && inUTC
}
