package debezium

import (
	"bytes"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"time"
)

// These stand for infinity. They come from PostgreSQL's JDBC driver.
const (
	infiniteDate, negativeInfiniteDate     = -2147472692, -2147472691
	infiniteMicros, negativeInfiniteMicros = 9223372036825200000, -9223372036832400000
)

// A scanner reads the numbers in PostgreSQL's text of a date or a time.
type scanner struct {
	rest   []byte
	failed bool
}

// number reads one that comes after a separator, unless that is 0.
func (s *scanner) number(separator byte) (n int) {
	if separator != 0 && !s.skip(separator) {
		s.failed = true
	}
	i := 0
	for ; i < min(len(s.rest), 12) && '0' <= s.rest[i] && s.rest[i] <= '9'; i++ {
		n = 10*n + int(s.rest[i]-'0')
	}
	s.rest, s.failed = s.rest[i:], s.failed || i == 0
	return n
}

func (s *scanner) skip(c byte) bool {
	found := len(s.rest) > 0 && s.rest[0] == c
	if found {
		s.rest = s.rest[1:]
	}
	return found
}

func (s *scanner) ended() bool { return !s.failed && len(s.rest) == 0 }

// date returns its midnight in Unix seconds. It also takes the era off the text's end.
func (s *scanner) date() int64 {
	year, month, day := s.number(0), s.number('-'), s.number('-')
	if rest, isBC := bytes.CutSuffix(s.rest, []byte(" BC")); isBC {
		s.rest, year = rest, 1-year
	}
	midnight := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	// MySQL has days that no calendar has, such as 0000-00-00 and 2023-02-31, which time.Date turns into others.
	_, realMonth, realDay := midnight.Date()
	s.failed = s.failed || int(realMonth) != month || realDay != day
	return midnight.Unix()
}

func (s *scanner) clock(separator byte) (seconds, micros int64) {
	seconds = int64(s.number(separator))*3600 + int64(s.number(':'))*60 + int64(s.number(':'))
	if s.skip('.') {
		before := len(s.rest)
		micros = int64(s.number(0))
		s.failed = s.failed || before-len(s.rest) > 6
		for range 6 - (before - len(s.rest)) {
			micros *= 10
		}
	}
	return seconds, micros
}

// zone returns the seconds east of UTC.
func (s *scanner) zone() int64 {
	sign, separator := 1, byte('+')
	if bytes.HasPrefix(s.rest, []byte("-")) {
		sign, separator = -1, '-'
	}
	seconds := 3600 * s.number(separator)
	for unit := 60; len(s.rest) > 0 && unit > 0; unit /= 60 {
		seconds += unit * s.number(':')
	}
	return int64(sign * seconds)
}

func convertDate(b, text []byte) ([]byte, bool) {
	switch string(text) {
	case "infinity":
		return strconv.AppendInt(b, infiniteDate, 10), true
	case "-infinity":
		return strconv.AppendInt(b, negativeInfiniteDate, 10), true
	}
	s := scanner{rest: text}
	b = strconv.AppendInt(b, s.date()/(24*3600), 10)
	return b, s.ended()
}

// timeConverter is given how many microseconds its unit has.
func timeConverter(unit int64) converter {
	return func(b, text []byte) ([]byte, bool) {
		s := scanner{rest: text}
		seconds, micros := s.clock(0)
		return strconv.AppendInt(b, (seconds*1e6+micros)/unit, 10), s.ended()
	}
}

func timestampConverter(unit int64) converter {
	return func(b, text []byte) ([]byte, bool) {
		switch string(text) {
		case "infinity":
			return strconv.AppendInt(b, infiniteMicros/unit, 10), true
		case "-infinity":
			return strconv.AppendInt(b, negativeInfiniteMicros/unit, 10), true
		}
		s := scanner{rest: text}
		midnight := s.date()
		seconds, micros := s.clock(' ')
		seconds += midnight
		return strconv.AppendInt(b, seconds*(1e6/unit)+micros/unit, 10), s.ended() && seconds < infiniteMicros/1_000_000
	}
}

// zonedConverter writes as many decimals as the column has.
func zonedConverter(precision int32) converter {
	if precision < 0 || precision > 6 {
		precision = 6
	}
	return func(b, text []byte) ([]byte, bool) {
		if bytes.HasSuffix(text, []byte("infinity")) {
			return appendString(b, text), true
		}
		s := scanner{rest: text}
		midnight := s.date()
		seconds, micros := s.clock(' ')
		t := time.Unix(midnight+seconds-s.zone(), 0).UTC()
		b = append(b, '"')
		if t.Year() > 9999 {
			b = append(b, '+')
		}
		b = bytes.TrimSuffix(t.AppendFormat(b, time.RFC3339), []byte("Z"))
		if precision > 0 {
			point := len(b)
			b = strconv.AppendInt(b, 1e6+micros, 10)[:point+1+int(precision)] // the 1 keeps the leading zeros
			b[point] = '.'
		}
		return append(b, `Z"`...), s.ended()
	}
}

func convertZonedTime(b, text []byte) ([]byte, bool) {
	s := scanner{rest: text}
	seconds, micros := s.clock(0)
	b = time.Unix(seconds-s.zone(), micros*1000).UTC().AppendFormat(b, `"15:04:05.999999Z"`)
	return b, s.ended()
}

var interval = regexp.MustCompile(`^(?:([-+]?\d+) years? ?)?(?:([-+]?\d+) mons? ?)?(?:([-+]?\d+) days? ?)?(?:([-+]?)(\d+:.*))?$`)

// convertInterval takes a month for a twelfth of 365.25 days, as Debezium does.
func convertInterval(b, text []byte) ([]byte, bool) {
	parts := interval.FindSubmatch(text)
	if parts == nil {
		return b, false
	}
	const day, month = 24 * 3600, 365.25 * 24 * 3600 / 12
	var seconds, micros int64
	s := scanner{rest: parts[5]}
	if len(s.rest) > 0 {
		seconds, micros = s.clock(0)
	}
	if string(parts[4]) == "-" {
		seconds, micros = -seconds, -micros
	}
	for i, unit := range []int64{12 * month, month, day} {
		n, _ := strconv.ParseInt(string(parts[1+i]), 10, 32) // a part that is absent is 0
		seconds += n * unit
	}
	return fmt.Append(b, seconds*1e6+micros), s.ended() && max(seconds, -seconds) < math.MaxInt64/1_000_000
}
