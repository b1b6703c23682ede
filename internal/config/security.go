package config

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector/keys"
	"github.com/logplayer/logplayer/internal/net/secure"
)

// Token is one item of `tokens`.
type Token struct {
	Name   string
	Secret secure.Secret
	Rights secure.Rights
}

// MayBeExposed reports whether the daemon may listen beyond loopback.
func (c *Config) MayBeExposed() bool {
	return c.Insecure || c.TLS.On && (len(c.Tokens) > 0 || c.TLS.CA != "")
}

// Grants reads the tokens.
func (c *Config) Grants() ([]secure.Grant, error) {
	var grants []secure.Grant
	for _, t := range c.Tokens {
		token, err := t.Secret.Read()
		if err != nil {
			return nil, fmt.Errorf("token %s: %w", t.Name, err)
		}
		if i := slices.IndexFunc(grants, func(g secure.Grant) bool { return g.Token == token }); i >= 0 {
			return nil, problem.Errorf("tokens %s and %s are the same", grants[i].Name, t.Name).
				Fix("Give each its own, or list one with the rights of both")
		}
		grants = append(grants, secure.Grant{Name: t.Name, Token: token, Rights: t.Rights})
	}
	return grants, nil
}

func (c *Config) parseToken(n *yaml.Node, f keys.Folder) error {
	var t Token
	known := f.SecretKeys(&t.Secret)
	known["name"] = keys.Word(&t.Name)
	known["rights"] = keys.List(keys.Text(func(s string) error {
		right, err := secure.ParseRight(s)
		t.Rights |= right
		return err
	}))
	if err := keys.Mapping(n, known); err != nil {
		return err
	}
	if err := limit.CheckName("token", t.Name); err != nil {
		return err
	}
	switch {
	case slices.ContainsFunc(c.Tokens, func(other Token) bool { return other.Name == t.Name }):
		return fmt.Errorf("two tokens are named %q", t.Name)
	case t.Rights == 0:
		return fmt.Errorf("token %q has no rights: expected a list such as [append, read, admin]", t.Name)
	}
	c.Tokens = append(c.Tokens, t)
	return keys.CheckSecret(t.Secret)
}
