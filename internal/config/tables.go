package config

import (
	"errors"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/logplayer/logplayer/internal/column"
	"github.com/logplayer/logplayer/internal/limit"
	"github.com/logplayer/logplayer/internal/record"
)

// Table is one item of `tables`.
type Table struct {
	Name    string
	Columns []column.Field
	Rescue  bool
}

func (c *Config) parseRegistered(n *yaml.Node) error {
	var t Table
	err := mapping(n, keys{
		"name":    word(&t.Name),
		"columns": text(func(s string) (err error) { t.Columns, err = column.ParseList(s); return err }),
		"rescue":  boolean(&t.Rescue),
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
