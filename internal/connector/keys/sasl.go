package keys

import (
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/net/secure"
)

// SASL takes the login to a Kafka cluster.
func (f Folder) SASL(s *secure.SASL) Parser {
	return func(n *yaml.Node) error {
		// A slip such as `password:sesame` makes the password part of a key, which mapping would quote.
		if !hasOnlyKeys(n, "mechanism", "user", "password", "file", "env") {
			return problem.Errorf("it has an unknown key").
				Fix("Expected {mechanism: NAME, user: NAME, password: {file: PATH}}, or {env: VARIABLE} as the password")
		}
		if err := Mapping(n, Map{"mechanism": Word(&s.Mechanism), "user": Word(&s.User), "password": f.Secret(&s.Password)}); err != nil {
			return err
		}
		return s.Check()
	}
}

// hasOnlyKeys looks at a mapping and at those that are its values.
func hasOnlyKeys(n *yaml.Node, known ...string) bool {
	if n.Kind != yaml.MappingNode {
		return true
	}
	for pair := range slices.Chunk(n.Content, 2) {
		if !slices.Contains(known, pair[0].Value) || !hasOnlyKeys(pair[1], known...) {
			return false
		}
	}
	return true
}
