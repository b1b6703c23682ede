package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/logplayer/logplayer/internal/limit"
	"github.com/logplayer/logplayer/internal/rpc"
)

// A parser takes the value of one key. The config is walked as nodes, and not decoded into a
// struct, so that every error has a line and speaks of the file instead of Go's types.
type parser func(*yaml.Node) error

type keys map[string]parser

type lineError struct {
	line int
	err  error
}

func (e lineError) Error() string { return fmt.Sprintf("line %d: %v", e.line, e.err) }

// at gives an error the node's line and a label, unless it has a line already.
func at(n *yaml.Node, label string, err error) error {
	if _, placed := errors.AsType[lineError](err); placed || err == nil {
		return err
	}
	return lineError{n.Line, fmt.Errorf("%s%w", label, err)}
}

func document(r io.Reader) (*yaml.Node, error) {
	content, err := io.ReadAll(io.LimitReader(r, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(content) > maxFileBytes {
		return nil, fmt.Errorf("the file is over the limit of %s for a config", limit.Size(maxFileBytes))
	}
	root := &yaml.Node{Kind: yaml.MappingNode}
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var next yaml.Node
		switch err := decoder.Decode(&next); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, fmt.Errorf("%s (the file must be YAML)", strings.TrimPrefix(err.Error(), "yaml: "))
		case isNull(next.Content[0]):
		case root.Line != 0:
			return nil, at(&next, "", errors.New("a second YAML document begins here, and a config is one"))
		default:
			root = next.Content[0]
		}
	}
}

func isNull(n *yaml.Node) bool { return n.Tag == "!!null" }

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func mapping(n *yaml.Node, known keys) error {
	names := strings.Join(slices.Sorted(maps.Keys(known)), ", ")
	if n.Kind != yaml.MappingNode && !isNull(n) {
		return at(n, "", fmt.Errorf("expected `key: value` pairs with the keys %s", names))
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(n.Content, 2) {
		key := pair[0]
		parse, ok := known[key.Value]
		switch {
		case !ok:
			return at(key, "", fmt.Errorf("unknown key %q. The keys here are %s", redactKey(key.Value), names))
		case seen[key.Value]:
			return at(key, "", fmt.Errorf("the key %q is given twice", key.Value))
		}
		seen[key.Value] = true
		if err := parse(resolve(pair[1])); err != nil {
			return at(key, key.Value+": ", err)
		}
	}
	return nil
}

// redactKey is for a key that may be the rest of a value, which a comma has cut off, or a key and its value with no space between.
func redactKey(key string) string {
	if strings.ContainsAny(key, "@=:") {
		return rpc.Redact(key)
	}
	return key
}

func list(item parser) parser {
	return func(n *yaml.Node) error {
		if n.Kind != yaml.SequenceNode && !isNull(n) {
			return errors.New("expected a list, such as [a, b]")
		}
		for _, child := range n.Content {
			if err := item(resolve(child)); err != nil {
				return at(child, "", err)
			}
		}
		return nil
	}
}

func text(parse func(string) error) parser {
	return func(n *yaml.Node) error {
		if n.Kind != yaml.ScalarNode || isNull(n) || n.Value == "" {
			return errors.New("expected a single value")
		}
		if strings.HasPrefix(n.Value, "~/") || strings.Contains(n.Value, "://~/") {
			return fmt.Errorf("%q would be taken as it is spelled: write out what ~ stands for, or use ${HOME}", rpc.Redact(n.Value))
		}
		value, secrets, err := expand(n.Value)
		if err != nil {
			return err
		}
		err = parse(value)
		if err != nil && slices.ContainsFunc(secrets, func(secret string) bool { return strings.Contains(err.Error(), secret) }) {
			return fmt.Errorf("what %q stands for cannot be used here. It is not shown, since it may be a secret", rpc.Redact(n.Value))
		}
		if err != nil && rpc.HideIn(err.Error(), value) != err.Error() {
			return errors.New(rpc.HideIn(err.Error(), value))
		}
		return err
	}
}

func boolean(b *bool) parser {
	return func(n *yaml.Node) error {
		if isNull(n) || n.Decode(b) != nil {
			return errors.New("expected true or false")
		}
		return nil
	}
}
