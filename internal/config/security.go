package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/logplayer/logplayer/internal/limit"
	"github.com/logplayer/logplayer/internal/secure"
)

// Token is one item of `tokens`.
type Token struct {
	Name   string
	Secret secure.Secret
	Rights secure.Rights
}

// MayBeExposed tells whether the daemon may listen beyond loopback.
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
			return nil, fmt.Errorf("tokens %s and %s are the same. Give each its own, or list one with the rights of both", grants[i].Name, t.Name)
		}
		grants = append(grants, secure.Grant{Name: t.Name, Token: token, Rights: t.Rights})
	}
	return grants, nil
}

// A folder is where a config's relative paths start.
type folder string

func (f folder) resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(string(f), path)
}

func (f folder) path(path *string) parser {
	return text(func(s string) error { *path = f.resolve(s); return nil })
}

func (f folder) serverTLS(t *secure.TLS) parser {
	return func(n *yaml.Node) error {
		t.On = true
		err := mapping(n, keys{"cert": f.path(&t.Cert), "key": f.keyPath(&t.Key), "client_ca": f.path(&t.CA)})
		if err == nil && (t.Cert == "" || t.Key == "") {
			return errors.New("a server needs both cert and key")
		}
		return err
	}
}

func (f folder) clientTLS(t *secure.TLS) parser {
	return func(n *yaml.Node) error {
		if n.Kind == yaml.ScalarNode {
			return boolean(&t.On)(n)
		}
		t.On = true
		err := mapping(n, keys{"ca": f.path(&t.CA), "cert": f.path(&t.Cert), "key": f.keyPath(&t.Key), "server_name": word(&t.ServerName)})
		if err == nil && (t.Cert == "") != (t.Key == "") {
			return errors.New("cert and key must be given together")
		}
		return err
	}
}

// keyPath refuses a key that was pasted in, which an error about the file would repeat.
func (f folder) keyPath(path *string) parser {
	return func(n *yaml.Node) error {
		if len(n.Value) > 5 && n.Value[:5] == "-----" {
			return errors.New("expected the name of a file. A secret does not belong in the config")
		}
		return f.path(path)(n)
	}
}

func (f folder) secretKeys(s *secure.Secret) keys {
	return keys{"file": f.path(&s.File), "env": word(&s.Env)}
}

func checkSecret(s secure.Secret) error {
	if (s.File == "") == (s.Env == "") {
		return errors.New("a secret needs either `file: PATH` or `env: VARIABLE`. It does not belong in the config itself")
	}
	return nil
}

func (f folder) secret(s *secure.Secret) parser {
	return func(n *yaml.Node) error {
		if n.Kind == yaml.MappingNode {
			if err := mapping(n, f.secretKeys(s)); err != nil {
				return err
			}
		}
		return checkSecret(*s)
	}
}

func (c *Config) parseToken(n *yaml.Node, f folder) error {
	var t Token
	known := f.secretKeys(&t.Secret)
	known["name"] = word(&t.Name)
	known["rights"] = list(text(func(s string) error {
		right, err := secure.ParseRight(s)
		t.Rights |= right
		return err
	}))
	if err := mapping(n, known); err != nil {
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
	return checkSecret(t.Secret)
}
