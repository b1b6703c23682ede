package formats

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/base/problem"
)

// A Locale says how CSV writes numbers and dates. A column learns what is not set from its first value that can be read
// in only one way.
type Locale struct {
	// DecimalMark is "point", "comma" or empty.
	DecimalMark string
	// DateOrder is "dmy", "mdy" or empty.
	DateOrder string
}

// Check returns an error for a setting that is not known.
func (l Locale) Check() error {
	if l.DecimalMark != "" && l.DecimalMark != "point" && l.DecimalMark != "comma" {
		return fmt.Errorf("decimal-mark is point or comma, not %.40q", l.DecimalMark)
	}
	if l.DateOrder != "" && l.DateOrder != "dmy" && l.DateOrder != "mdy" {
		return fmt.Errorf("date-order is dmy or mdy, not %.40q", l.DateOrder)
	}
	return nil
}

func (l *Locale) learn(text string) {
	if l.DecimalMark == "" {
		_, _ = l.readNumber(text, true, "")
	}
	if l.DateOrder == "" {
		_, _ = l.readTime(text)
	}
}

func isDigits(text string) bool { return text != "" && skipDigits(text) == "" }

func skipDigits(text string) string {
	for text != "" && '0' <= text[0] && text[0] <= '9' {
		text = text[1:]
	}
	return text
}

// isPlainNumber reports whether JSON would take the text as a number.
func isPlainNumber(text string) bool {
	text = strings.TrimPrefix(text, "-")
	rest := skipDigits(text)
	if whole := len(text) - len(rest); whole == 0 || whole > 1 && text[0] == '0' {
		return false
	}
	if fraction, ok := strings.CutPrefix(rest, "."); ok {
		if rest = skipDigits(fraction); rest == fraction {
			return false
		}
	}
	if len(rest) > 1 && (rest[0] == 'e' || rest[0] == 'E') {
		return isDigits(rest[1:]) || (rest[1] == '+' || rest[1] == '-') && isDigits(rest[2:])
	}
	return rest == ""
}

// numberPattern matches a sign, the whole part, the fraction and an exponent. The whole part may be in groups.
func numberPattern(mark, group string) *regexp.Regexp {
	group = `[` + group + ` '’\x{a0}\x{202f}]`
	return regexp.MustCompile(`^([-+−]?)(\d*|[1-9]\d{0,2}(?:` + group + `\d{3})+)(?:[` + mark + `](\d*))?([eE][-+]?\d+)?$`)
}

var withPoint, withComma = numberPattern(".", ","), numberPattern(",", ".")

// matchNumber returns the number as JSON spells it, or "".
func matchNumber(pattern *regexp.Regexp, text string) string {
	if len(text) > maxDecimalDigits {
		return ""
	}
	parts := pattern.FindStringSubmatch(text)
	if parts == nil || parts[2]+parts[3] == "" {
		return ""
	}
	whole := strings.Map(func(r rune) rune {
		if r < '0' || r > '9' {
			return -1
		}
		return r
	}, parts[2])
	number := cmp.Or(strings.TrimLeft(whole, "0"), "0")
	if parts[1] != "" && parts[1] != "+" {
		number = "-" + number
	}
	if parts[3] != "" {
		number += "." + parts[3]
	}
	return number + parts[4]
}

// readNumber returns a number as JSON spells it, or "" if the text is none. If neither the text nor its column shows the
// decimal mark, it is fileMark. With pointMayGroup there is a sign, such as semicolons, that 1.234 could be over a thousand.
func (l *Locale) readNumber(text string, pointMayGroup bool, fileMark string) (string, error) {
	if isPlainNumber(text) && (l.DecimalMark == "point" || !strings.Contains(text, ".")) {
		return text, nil
	}
	if plain := strings.Replace(text, ",", ".", 1); l.DecimalMark == "comma" && plain != text && isPlainNumber(plain) {
		return plain, nil
	}
	point, comma := matchNumber(withPoint, text), matchNumber(withComma, text)
	switch {
	case point == comma:
		return point, nil
	case l.DecimalMark != "":
	case comma == "":
		l.DecimalMark = "point"
	case point == "":
		l.DecimalMark = "comma"
	case fileMark == "point":
		return point, nil
	case fileMark == "comma":
		return comma, nil
	case !pointMayGroup && isPlainNumber(text):
		l.DecimalMark = "point"
	default:
		return "", problem.Errorf("%.40q could be %.40s or %.40s", text, point, comma).Fix("Set decimal-mark to point or comma")
	}
	number := point
	if l.DecimalMark == "comma" {
		number = comma
	}
	if number == "" {
		return "", problem.Errorf("%.40q is no number in a column whose decimal mark is a %s", text, l.DecimalMark).
			Fix("Write the column's numbers in one way")
	}
	return number, nil
}

var (
	numericDate = regexp.MustCompile(`^(\d{4}|\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d?)(?:(?:T|,? +)(.+))?$`)
	namedDate   = regexp.MustCompile(`^(?:(\d\d?)[- ]([A-Za-z]{3,9})|([A-Za-z]{3,9}) (\d\d?),?)[- ](\d{4})(?:,? +(.+))?$`)
	clockTime   = regexp.MustCompile(`^(\d\d?)(:\d\d)(:\d\d(?:\.\d+)?)?(?:[ \x{202f}]?([AaPp])[Mm])?( ?(?:Z|UTC|[-+][\d:]+))?$`)
)

// readTime rewrites a date or timestamp in ISO 8601. It returns any other text unchanged.
func (l *Locale) readTime(text string) (string, error) {
	isISO := len(text) >= 10 && text[4] == '-' && text[7] == '-' && (len(text) == 10 || len(text) >= 19 && text[16] == ':' && text[len(text)-1] != 'M')
	if isISO || len(text) < 8 || len(text) > 60 || !strings.ContainsAny(text, "0123456789") {
		return text, nil
	}
	var year, month, day int
	var clock string
	if parts := numericDate.FindStringSubmatch(text); parts != nil {
		year, month, day, clock = atoi(parts[1]), atoi(parts[3]), atoi(parts[4]), parts[5]
		if len(parts[1]) != 4 {
			if len(parts[4]) != 4 {
				return text, nil // its century is unknown
			}
			year, day = day, year
			isDayFirst, err := l.isDayFirst(text, day, month, parts[2])
			if err != nil {
				return text, err
			} else if !isDayFirst {
				day, month = month, day
			}
		}
	} else if parts := namedDate.FindStringSubmatch(text); parts != nil {
		year, month, day, clock = atoi(parts[5]), monthNumber(parts[2]+parts[3]), atoi(parts[1]+parts[4]), parts[6]
	}
	clock, ok := readClock(clock)
	if !ok || month < 1 || month > 12 {
		return text, nil
	}
	return fmt.Sprintf("%04d-%02d-%02d%s", year, month, day, clock), nil
}

func (l *Locale) isDayFirst(text string, first, second int, mark string) (bool, error) {
	switch {
	case l.DateOrder != "" || first == second:
	case first > 12 || mark == "." && second <= 12: // no country writes the month first with points
		l.DateOrder = "dmy"
	case second > 12:
		l.DateOrder = "mdy"
	default:
		return false, problem.Errorf("%.40q could have its day or its month first", text).Fix("Set date-order to dmy or mdy")
	}
	if l.DateOrder == "dmy" && second > 12 || l.DateOrder == "mdy" && first > 12 {
		return false, problem.Errorf("%.40q is no date in a column whose order is %s", text, l.DateOrder).Fix("Write the column's dates in one way")
	}
	return l.DateOrder == "dmy", nil
}

// readClock returns what follows the date in ISO 8601.
func readClock(text string) (_ string, ok bool) {
	parts := clockTime.FindStringSubmatch(text)
	if parts == nil {
		return "", text == ""
	}
	hour := atoi(parts[1])
	if half := strings.ToLower(parts[4]); half != "" {
		if hour > 12 {
			return "", false
		}
		hour %= 12
		if half == "p" {
			hour += 12
		}
	}
	zone := strings.Replace(strings.TrimSpace(parts[5]), "UTC", "Z", 1)
	return fmt.Sprintf("T%02d%s%s%s", hour, parts[2], cmp.Or(parts[3], ":00"), zone), true
}

// monthNumber returns 0 for anything but the English name of a month, or its start.
func monthNumber(name string) int {
	for month := time.January; month <= time.December; month++ {
		if strings.HasPrefix(strings.ToLower(month.String()), strings.ToLower(name)) {
			return int(month)
		}
	}
	return 0
}

// atoi is for digits that a pattern has matched.
func atoi(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}
