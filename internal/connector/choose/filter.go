package choose

import (
	"errors"
	"fmt"
	"slices"
	"strings"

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
	// HashIfSent has the names that one entry of `tables` hashes, and another's `only` leaves out. Such a column may
	// yet be listed under a later name.
	HashIfSent []string `json:",omitempty"`
}

func (n Naming) columnList(names *[]string) keys.Parser {
	add := func(name string) error {
		if n.FoldsColumns {
			name = strings.ToLower(name)
		}
		*names = append(*names, sqlrow.Unquote(name))
		return nil
	}
	return func(node *yaml.Node) error {
		err := keys.List(keys.Text(add))(node)
		if err == nil && *names == nil {
			return errors.New("the list is empty")
		}
		*names = slices.Compact(slices.Sorted(slices.Values(*names)))
		return err
	}
}

func (f *Filter) keys(n Naming) keys.Map {
	return keys.Map{"omit": n.columnList(&f.Omit), "only": n.columnList(&f.Only), "hash": n.columnList(&f.Hash), "where": keys.Text(func(text string) error {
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
	text := fmt.Sprintf("%q %t %q %q %q", f.Omit, f.Only == nil, f.Only, f.Hash, f.Where)
	for _, name := range f.HashIfSent {
		text += fmt.Sprintf(" %q", name)
	}
	return xxhash.Sum64String(text)
}

// A Treatment is what becomes of a column's values.
type Treatment uint8

// The treatments.
const (
	Sent Treatment = iota
	Hashed
	Omitted
)

// Treat is told whether one of some names stands for the column.
func (f Filter) Treat(isIn func(names []string) bool) Treatment {
	switch {
	case isIn(f.Omit):
		return Omitted
	case isIn(f.Hash):
		return Hashed
	case f.Only != nil && !isIn(f.Only):
		return Omitted
	case isIn(f.HashIfSent):
		return Hashed
	}
	return Sent
}

// Secret returns the names of columns that must never leave as they are.
func (f Filter) Secret() []string { return slices.Concat(f.Omit, f.Hash, f.HashIfSent) }

// Rewritten returns the names of a `where` and of an `only` that differ from a table's earlier ones. Whoever wrote those
// meant the columns that have the names now, and not some that have had them. A name that hides keeps all of its columns.
func (f Filter) Rewritten(earlier Filter) (tested, listed []string) {
	kept := f.Secret()
	if f.Where != earlier.Where {
		tested = f.WhereColumns()
	} else {
		kept = append(kept, f.WhereColumns()...)
	}
	if !slices.Equal(f.Only, earlier.Only) {
		listed = slices.DeleteFunc(slices.Clone(f.Only), func(name string) bool { return slices.Contains(kept, name) })
	}
	return tested, listed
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
func (f Filter) Names() []string { return slices.Concat(f.Secret(), f.Only, f.WhereColumns()) }

// Gained returns the warning for a table with `omit` that has gained some columns, whose names are quoted, or nil.
func Gained(names []string) error {
	if names == nil {
		return nil
	}
	return problem.Errorf("it has `omit`, and has since gained %s, which it sends", words.List(names)).
		Fix("Omit that too, or list what may leave in `only`. A recopy of the table clears this")
}
