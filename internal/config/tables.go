package config

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/logplayer/logplayer/internal/connector/keys"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
)

func (c *Config) parseRegistered(n *yaml.Node) error {
	var t record.Table
	err := keys.Mapping(n, keys.Map{
		"name":         keys.Word(&t.Name),
		"columns":      keys.Text(func(s string) (err error) { t.Columns, err = column.ParseList(s); return err }),
		"key":          keyParser(&t.Key),
		"dead_letters": keys.Word(&t.DeadLetters),
		"rescue":       keys.Boolean(&t.Rescue),
	})
	if err != nil {
		return err
	}
	if slices.ContainsFunc(c.Tables, func(other record.Table) bool { return other.Name == t.Name }) {
		return fmt.Errorf("two tables are named %q", t.Name)
	}
	c.Tables = append(c.Tables, t)
	return t.Check()
}

// keyParser takes a list of names, or text as --key does.
func keyParser(key *[]string) keys.Parser {
	return func(n *yaml.Node) error {
		if n.Kind == yaml.SequenceNode {
			return keys.List(keys.Text(func(name string) error { *key = append(*key, name); return nil }))(n)
		}
		return keys.Text(func(text string) (err error) { *key, err = column.ParseNames(text); return err })(n)
	}
}
