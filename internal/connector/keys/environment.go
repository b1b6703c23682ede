package keys

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
)

var variable = regexp.MustCompile(`\$\{([A-Za-z_]\w*)\}`)

// secretPlaces match the user and password of a URL, and a password among its parameters.
var secretPlaces = regexp.MustCompile(`^[^:]+://[^/@]*@|[?&](?:ssl)?password=[^&]*`)

// expand replaces each ${NAME}. In the user or password of a URL with a login, it percent-encodes the value, so that any
// password works as it is.
func expand(text string, hasLogin bool) (expanded string, values []string, err error) {
	if strings.Contains(variable.ReplaceAllString(text, ""), "${") {
		return "", nil, errors.New("expected ${NAME}, with letters, digits and _ in the name")
	}
	secrets, last := secretPlaces.FindAllStringIndex(text, -1), 0
	for _, m := range variable.FindAllStringSubmatchIndex(text, -1) {
		value := os.Getenv(text[m[2]:m[3]])
		if value == "" {
			return "", nil, fmt.Errorf("the variable %s is not set", text[m[2]:m[3]])
		}
		if hasLogin && slices.ContainsFunc(secrets, func(place []int) bool { return place[0] < m[0] && m[1] <= place[1] }) {
			value = strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
		}
		expanded, last, values = expanded+text[last:m[0]]+value, m[1], append(values, value)
	}
	return expanded + text[last:], values, nil
}
