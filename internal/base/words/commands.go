package words

import (
	"regexp"
	"strings"
)

// A command in a message follows a colon, and runs to the end of its sentence or clause. These are the
// ones that ask a daemon.
const argument = ` (?:(?:'[^']*'|\\')+|[^\s']*[^\s'.,;)])`

var (
	command = regexp.MustCompile(`: logplayer (?:status|reload|drain|wait|trace|verify|target|source|producer)\b(?:` + argument + `)*`)
	// A recopy that names no table is shown only to a source that must start over.
	previewing = regexp.MustCompile(`^: logplayer (?:target (?:skip|seek|reseed|forget) |producer forget |source drop |source recopy` + argument + `$)`)
)

// WithFlags adds to each command in a text the flags with which its daemon is reached.
func WithFlags(text, flags string) string {
	if flags == "" {
		return text
	}
	return command.ReplaceAllStringFunc(text, func(found string) string {
		if strings.Contains(found, " --addr ") || strings.Contains(found, " --config ") { // it is meant for another daemon, or for none
			return found
		}
		return found + " " + flags
	})
}

// PreviewNote returns what a reader must know before pasting the commands of a text, or "".
func PreviewNote(text string) string {
	for _, found := range command.FindAllString(text, -1) {
		if previewing.MatchString(found) && !strings.Contains(found, " --yes") {
			return "A command that loses data only previews that, until you add --yes"
		}
	}
	return ""
}

// Sentences joins those that are not empty.
func Sentences(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return strings.TrimSuffix(first, ".") + ". " + second
}

// Pasteable returns a message whose commands do what it says when they are pasted.
func Pasteable(text, flags string) string {
	if note := PreviewNote(text); !strings.Contains(text, note) {
		text = Sentences(text, note)
	}
	return WithFlags(text, flags)
}
