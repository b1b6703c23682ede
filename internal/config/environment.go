package config

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"
)

var variable = regexp.MustCompile(`\$\{([A-Za-z_]\w*)\}`)

// expand replaces each ${NAME}. In a URL's user or password it percent-encodes the value, so that any
// password works as it is.
func expand(text string) (expanded string, values []string, err error) {
	if strings.Contains(variable.ReplaceAllString(text, ""), "${") {
		return "", nil, errors.New("expected ${NAME}, with letters, digits and _ in the name")
	}
	scheme, at, last := strings.Index(text, "://"), strings.LastIndex(text, "@"), 0
	for _, m := range variable.FindAllStringSubmatchIndex(text, -1) {
		value := os.Getenv(text[m[2]:m[3]])
		if value == "" {
			return "", nil, fmt.Errorf("the variable %s is not set", text[m[2]:m[3]])
		}
		if 0 <= scheme && scheme < m[0] && m[0] < at {
			value = strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
		}
		expanded, last, values = expanded+text[last:m[0]]+value, m[1], append(values, value)
	}
	return expanded + text[last:], values, nil
}
