package span_test

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

func FuzzTablePattern(f *testing.F) {
	for _, pattern := range []string{"a", "*", "a*", "*a", "a*a", "a*b*c", "**", "a.[b]?"} {
		for _, name := range []string{"a", "aa", "ab", "abc", "acbc", "a.[b]?", "a/b\nc"} {
			f.Add(pattern, name)
		}
	}
	f.Fuzz(func(t *testing.T, pattern, name string) {
		s, err := span.NewSelector([]string{pattern}, 0, 0)
		if err != nil || !utf8.ValidString(pattern) || !utf8.ValidString(name) {
			return
		}
		parts := strings.Split(pattern, "*")
		for i := range parts {
			parts[i] = regexp.QuoteMeta(parts[i])
		}
		check.Equal(t, s.TakesTable(name), regexp.MustCompile(`(?s)^`+strings.Join(parts, ".*")+`$`).MatchString(name))
	})
}

func TestSelectorsThatSayTheSameHaveOneFingerprint(t *testing.T) {
	fingerprint := func(i, n uint32, tables ...string) uint64 {
		return check.Must(span.NewSelector(tables, i, n)).Fingerprint()
	}
	check.Equal(t, fingerprint(0, 1, "a", "*"), 0)
	check.Equal(t, fingerprint(1, 2, "b", "a", "b"), fingerprint(1, 2, "a", "b"))
	distinct := map[uint64]bool{0: true, fingerprint(0, 2): true, fingerprint(1, 2): true, fingerprint(0, 3): true,
		fingerprint(0, 0, "ab"): true, fingerprint(0, 0, "a", "b"): true}
	check.Equal(t, len(distinct), 6)
	_, err := span.NewSelector(nil, 2, 2)
	check.Error(t, err, "no partition 2/2")
}
