// Package secure encrypts connections and decides who may make a call.
//
// No error or log line of this package holds a secret.
package secure

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
)

const (
	minToken     = 16
	maxToken     = 4096
	maxFileBytes = 4 << 20 // room for a bundle of every public authority
)

// A Secret says where a token is: in a file or in a variable of the environment. The zero Secret
// is no token.
type Secret struct{ File, Env string }

// looksLikeToken matches a long word with digits among its letters, which few files and variables have.
var looksLikeToken = regexp.MustCompile(`^[\w+=-]*[a-zA-Z][0-9]+[a-zA-Z][\w+=-]{12,}$`)

var errTokenAsName = problem.Errorf("the file or variable of a token does not exist").
	Fix("Its name is not shown, since that looks like the token itself")

// Read returns the token as it is now.
func (s Secret) Read() (string, error) {
	if s == (Secret{}) {
		return "", nil
	}
	return s.read(CheckToken)
}

// ReadPassword is like Read, but for another system's password, to which the rules for tokens do not apply.
func (s Secret) ReadPassword() (string, error) {
	return s.read(func(text string) error {
		if text == "" {
			return errors.New("it has no password")
		}
		return nil
	})
}

func (s Secret) read(check func(string) error) (string, error) {
	text, where := os.Getenv(s.Env), "the variable "+s.Env
	if text == "" && looksLikeToken.MatchString(s.Env) {
		return "", errTokenAsName
	}
	if s.File != "" {
		content, err := readText(s.File)
		if err != nil && looksLikeToken.MatchString(filepath.Base(s.File)) {
			return "", errTokenAsName
		} else if err != nil {
			return "", fmt.Errorf("cannot read a token: %w", err)
		}
		text, where = string(content), s.File
	}
	text = strings.TrimSpace(text)
	if err := check(text); err != nil {
		return "", fmt.Errorf("%s: %w", where, err)
	}
	return text, nil
}

// CheckToken refuses a token that is easy to guess, or that a header cannot carry.
func CheckToken(token string) error {
	const remedy = "To make one: openssl rand -hex 32"
	switch {
	case token == "":
		return problem.Errorf("it holds no token").Fix("%s", remedy)
	case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return problem.Errorf("a token is one word of printable ASCII, and this is not").Fix("%s", remedy)
	case len(token) < minToken || len(token) > maxToken:
		return problem.Errorf("a token has %d to %d characters, and this has %d", minToken, maxToken, len(token)).Fix("%s", remedy)
	}
	return nil
}

func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(transform.NewReader(io.LimitReader(file, maxFileBytes+1), unicode.BOMOverride(transform.Nop)))
	if len(content) > maxFileBytes {
		return nil, fmt.Errorf("%s is over the limit of %s", path, limit.Size(maxFileBytes))
	}
	return content, err
}
