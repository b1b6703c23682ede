package words_test

import (
	"testing"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestCommandsGetTheirFlagsAndSayWhenTheyOnlyPreview(t *testing.T) {
	const previews = ". A command that loses data only previews that, until you add --yes"
	for text, want := range map[string]string{
		"See: logplayer trace 2. Or: logplayer status":           "See: logplayer trace 2 -F. Or: logplayer status -F",
		"Run: logplayer target skip " + words.Arg("a. b") + " 2": "Run: logplayer target skip 'a. b' 2 -F" + previews,
		"Run: logplayer source recopy shop":                      "Run: logplayer source recopy shop -F" + previews,
		"Run: logplayer source recopy shop public.t, and wait":   "Run: logplayer source recopy shop public.t -F, and wait",
		"Run: logplayer target forget kv --yes":                  "Run: logplayer target forget kv --yes -F",
		"Run: logplayer status --addr other:1":                   "Run: logplayer status --addr other:1",
		"Run: logplayer log repair":                              "Run: logplayer log repair",
	} {
		check.Equal(t, words.Pasteable(text, "-F"), want)
		check.Equal(t, words.Pasteable(words.Pasteable(text, ""), "-F"), want)
	}
}
