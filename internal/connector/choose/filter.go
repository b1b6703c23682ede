package choose

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"
	"go.yaml.in/yaml/v3"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector/keys"
)

// A Filter is the keys of a table that keep columns or rows in the database.
type Filter struct {
	Omit, Only, Hash []string
	Where            string
}

func columnList(names *[]string) keys.Parser {
	return func(n *yaml.Node) error {
		err := keys.List(keys.Text(func(name string) error { *names = append(*names, sqlrow.Unquote(name)); return nil }))(n)
		if err == nil && *names == nil {
			return errors.New("the list is empty")
		}
		*names = slices.Compact(slices.Sorted(slices.Values(*names)))
		return err
	}
}

func (f *Filter) keys() keys.Map {
	return keys.Map{"omit": columnList(&f.Omit), "only": columnList(&f.Only), "hash": columnList(&f.Hash), "where": keys.Text(func(text string) error {
		f.Where = text
		_, err := columnsIn(text)
		return err
	})}
}

// Hides reports whether it keeps any column's values back.
func (f Filter) Hides() bool { return f.Omit != nil || f.Only != nil || len(f.Hash) > 0 }

// Fingerprint is 0 for no filter.
func (f Filter) Fingerprint() uint64 {
	if !f.Hides() && f.Where == "" {
		return 0
	}
	return xxhash.Sum64String(fmt.Sprintf("%q %t %q %q %q", f.Omit, f.Only == nil, f.Only, f.Hash, f.Where))
}

func (f Filter) check() error {
	if f.Omit != nil && f.Only != nil {
		return errors.New("a table has either omit or only")
	}
	if i := slices.IndexFunc(f.Hash, func(name string) bool { return slices.Contains(f.Omit, name) }); i >= 0 {
		return fmt.Errorf("the column %q is in both omit and hash", f.Hash[i])
	}
	return nil
}

// WhereColumns returns the names that its `where` uses, in order.
func (f Filter) WhereColumns() []string {
	names, _ := columnsIn(f.Where) // the config has checked it
	return names
}

// Names returns all that it has.
func (f Filter) Names() []string { return slices.Concat(f.Omit, f.Only, f.Hash, f.WhereColumns()) }

// Gained returns the warning for a table with `omit` that has gained some columns, whose names are quoted, or nil.
func Gained(names []string) error {
	if names == nil {
		return nil
	}
	return problem.Errorf("it has `omit`, and has since gained %s, which it sends", words.List(names)).
		Fix("Omit that too, or list what may leave in `only`. A recopy of the table clears this")
}
