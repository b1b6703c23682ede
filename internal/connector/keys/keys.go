// Package keys reads the values of a config file, for the config itself and for each connector's own keys.
//
// The file is walked as nodes and not decoded into structs, so that every error has a line, and speaks of the
// file instead of Go's types.
package keys

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v3"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/net/rpc"
)

// A Parser takes the value of one key.
type Parser func(*yaml.Node) error

// A Map has a parser for each key that may be given.
type Map map[string]Parser

type lineError struct {
	line int
	err  error
}

func (e lineError) Error() string { return fmt.Sprintf("line %d: %v", e.line, e.err) }

func (e lineError) Unwrap() error { return e.err }

// at gives an error the node's line and a label, unless it has a line already.
func at(n *yaml.Node, label string, err error) error {
	if _, placed := errors.AsType[lineError](err); placed || err == nil {
		return err
	}
	return lineError{n.Line, fmt.Errorf("%s%w", label, err)}
}

const maxFileBytes = 4 << 20

// Document returns the top of a file.
func Document(r io.Reader) (*yaml.Node, error) {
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

// Peek parses one key of a mapping ahead of the others, if it is there.
func Peek(n *yaml.Node, key string, parse Parser) error {
	for i := 0; n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		if n.Content[i].Value == key {
			return at(n.Content[i], key+": ", parse(resolve(n.Content[i+1])))
		}
	}
	return nil
}

// Short takes a mapping, or the value of its main key alone.
func Short(main string, known Map) Parser {
	return func(n *yaml.Node) error {
		if n.Kind == yaml.ScalarNode {
			return known[main](n)
		}
		if err := Mapping(n, known); err != nil {
			return err
		}
		isGiven := false
		_ = Peek(n, main, func(value *yaml.Node) error { isGiven = !isNull(value); return nil })
		if !isGiven {
			return fmt.Errorf("it lacks `%s`", main)
		}
		return nil
	}
}

// Address takes a HOST:PORT.
func Address(addr *string) Parser {
	return Text(func(s string) error { *addr = s; return rpc.CheckAddr(s) })
}

// Ignore takes any value, such as one that Peek has read.
func Ignore(*yaml.Node) error { return nil }

// Mapping gives each of a node's values to its key's parser. Any other key is an error.
func Mapping(n *yaml.Node, known Map) error {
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
			return at(key, "", problem.Errorf("unknown key %q", redactKey(key.Value)).Fix("The keys here are %s", names))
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

// List gives each item to a parser.
func List(item Parser) Parser {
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

// Text takes a single value, with its variables replaced. An error never repeats a variable's value.
func Text(parse func(string) error) Parser { return URL(func(string) bool { return false }, parse) }

// URL is Text, but percent-encodes the variables in the user and password of a URL that has a login.
func URL(hasLogin func(url string) bool, parse func(string) error) Parser {
	return func(n *yaml.Node) error {
		if n.Kind != yaml.ScalarNode || isNull(n) || n.Value == "" {
			return errors.New("expected a single value")
		}
		if strings.HasPrefix(n.Value, "~/") || strings.Contains(n.Value, "://~/") {
			return fmt.Errorf("%q would be taken as it is spelled: write out what ~ stands for, or use ${HOME}", rpc.Redact(n.Value))
		}
		value, secrets, err := expand(n.Value, hasLogin(os.ExpandEnv(n.Value))) // the scheme may come from a variable too
		if err != nil {
			return err
		}
		err = parse(value)
		if err != nil && slices.ContainsFunc(secrets, func(secret string) bool { return strings.Contains(err.Error(), secret) }) {
			return problem.Errorf("what %q stands for cannot be used here", rpc.Redact(n.Value)).
				Fix("It is not shown, since it may be a secret")
		}
		if err != nil && rpc.HideIn(err.Error(), value) != err.Error() {
			return errors.New(rpc.HideIn(err.Error(), value))
		}
		return err
	}
}

// Boolean takes true or false.
func Boolean(b *bool) Parser {
	return func(n *yaml.Node) error {
		if isNull(n) || n.Decode(b) != nil {
			return errors.New("expected true or false")
		}
		return nil
	}
}

// Negated takes true or false, and stores the opposite. It is for a key that is true by default.
func Negated(b *bool) Parser {
	return func(n *yaml.Node) error {
		err := Boolean(b)(n)
		*b = !*b
		return err
	}
}

// Word takes any text.
func Word(value *string) Parser { return Text(func(s string) error { *value = s; return nil }) }

// Count takes a whole number above zero.
func Count(n *int) Parser {
	return Text(func(s string) (err error) {
		*n, err = strconv.Atoi(s)
		if err != nil || *n < 1 {
			return fmt.Errorf("%q is not a whole number above zero", s)
		}
		return nil
	})
}

// CountUpTo is Count with a limit.
func CountUpTo(n *int, most int) Parser {
	return func(node *yaml.Node) error {
		if err := Count(n)(node); err != nil || *n <= most {
			return err
		}
		return fmt.Errorf("%d is over the limit of %d", *n, most)
	}
}

// Size takes a number of bytes, with a unit.
func Size(bytes *int64, least int64, example string) Parser {
	return Text(func(s string) error {
		n, err := humanize.ParseBytes(s)
		// The library drops commas, which would read 1,5GiB as 15.
		if err != nil || strings.Contains(s, ",") || n < uint64(least) || n > math.MaxInt64/2 {
			return fmt.Errorf("%q is not a size of at least %s, such as %s", s, limit.Size(least), example)
		}
		*bytes = int64(n)
		return nil
	})
}
