package rpc

import (
	"regexp"
	"strconv"
	"strings"
)

var (
	scheme = regexp.MustCompile(`^[\w+]+://`)
	// harmless is made of names, paths, variables and ports, so no part of it is marked as a password.
	harmless = regexp.MustCompile(`^([\pL\pN_.,/~${}*+-]|:\d{1,5}\b|\[[\da-fA-F:]+\])*$`)
	// credential has the form of a user's password in a URL, or of a secret in a connection string.
	credential = regexp.MustCompile(`(?is):.*@|(password|pwd|secret|token|key)\w*\s*=`)
)

// Redact returns what an error may show of a mistyped URL or address. In a malformed text it is impossible to tell
// where a password ends, so if the text could contain one, only its scheme is shown.
func Redact(url string) string {
	start := scheme.FindString(url)
	if harmless.MatchString(url[len(start):]) {
		return url
	}
	return start + "…"
}

// HideIn takes a value out of a message that repeats it, if it looks as if it had a password.
func HideIn(message, value string) string {
	if !credential.MatchString(value) {
		return message
	}
	quoted := strconv.Quote(value)
	return strings.NewReplacer(value, Redact(value), quoted[1:len(quoted)-1], Redact(value)).Replace(message)
}
