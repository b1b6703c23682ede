package keys

import (
	"errors"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/net/secure"
)

// A Folder is where a config's relative paths start.
type Folder string

// Resolve returns a path that can be used from the working directory.
func (f Folder) Resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(string(f), path)
}

func (f Folder) Path(path *string) Parser {
	return Text(func(s string) error { *path = f.Resolve(s); return nil })
}

// Dir returns the folder that a URL of the form SCHEME://DIR names.
func (f Folder) Dir(url string) string {
	_, dir, _ := strings.Cut(url, "://")
	return filepath.Clean(f.Resolve(dir))
}

func (f Folder) ServerTLS(t *secure.TLS) Parser {
	return func(n *yaml.Node) error {
		t.On = true
		err := Mapping(n, Map{"cert": f.Path(&t.Cert), "key": f.keyPath(&t.Key), "client_ca": f.Path(&t.CA)})
		if err == nil && (t.Cert == "" || t.Key == "") {
			return errors.New("a server needs both cert and key")
		}
		return err
	}
}

func (f Folder) ClientTLS(t *secure.TLS) Parser {
	return func(n *yaml.Node) error {
		if n.Kind == yaml.ScalarNode {
			return Boolean(&t.On)(n)
		}
		t.On = true
		err := Mapping(n, Map{"ca": f.Path(&t.CA), "cert": f.Path(&t.Cert), "key": f.keyPath(&t.Key), "server_name": Word(&t.ServerName)})
		if err == nil && (t.Cert == "") != (t.Key == "") {
			return errors.New("cert and key must be given together")
		}
		return err
	}
}

// keyPath refuses a key that was pasted in, which an error about the file would repeat.
func (f Folder) keyPath(path *string) Parser {
	return func(n *yaml.Node) error {
		if len(n.Value) > 5 && n.Value[:5] == "-----" {
			return problem.Errorf("expected the name of a file").Fix("A secret does not belong in the config")
		}
		return f.Path(path)(n)
	}
}

func (f Folder) SecretKeys(s *secure.Secret) Map {
	return Map{"file": f.Path(&s.File), "env": Word(&s.Env)}
}

// CheckSecret reports whether a secret says where to find it.
func CheckSecret(s secure.Secret) error {
	if (s.File == "") == (s.Env == "") {
		return problem.Errorf("a secret needs either `file: PATH` or `env: VARIABLE`").Fix("It does not belong in the config itself")
	}
	return nil
}

func (f Folder) Secret(s *secure.Secret) Parser {
	return func(n *yaml.Node) error {
		if n.Kind == yaml.MappingNode {
			if err := Mapping(n, f.SecretKeys(s)); err != nil {
				return err
			}
		}
		return CheckSecret(*s)
	}
}
