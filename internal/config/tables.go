package config

import (
	"errors"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/connector/keys"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
)

// Table is one item of `tables`.
type Table struct {
	Name    string
	Columns []column.Field
	Rescue  bool
}

func (c *Config) parseRegistered(n *yaml.Node) error {
	var t Table
	err := keys.Mapping(n, keys.Map{
		"name":    keys.Word(&t.Name),
		"columns": keys.Text(func(s string) (err error) { t.Columns, err = column.ParseList(s); return err }),
		"rescue":  keys.Boolean(&t.Rescue),
	})
	if err != nil {
		return err
	}
	if slices.ContainsFunc(c.Tables, func(other Table) bool { return other.Name == t.Name }) {
		return fmt.Errorf("two tables are named %q", t.Name)
	}
	c.Tables = append(c.Tables, t)
	return errors.Join(limit.CheckName("table", t.Name), record.CheckColumns(t.Columns))
}
