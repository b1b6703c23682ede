package column

import (
	"fmt"
	"strings"

	"github.com/logplayer/logplayer/internal/base/limit"
)

// Check returns an error unless a table can have these columns. A target that cannot keep a name chooses another.
func Check(fields []Field) error {
	count := 0
	return checkNames(fields, &count)
}

func checkNames(fields []Field, count *int) error {
	seen := map[string]bool{}
	for _, f := range fields {
		if err := limit.CheckName("column", f.Name); err != nil {
			return err
		}
		if strings.ContainsRune(f.Name, 0) {
			return fmt.Errorf("the name %q has a NUL", f.Name)
		}
		if seen[f.Name] {
			return fmt.Errorf("two columns are named %q", f.Name)
		}
		seen[f.Name] = true
		*count++
		if *count > MaxFields {
			return ErrTooMany
		}
		if err := checkNames(f.Fields, count); err != nil {
			return err
		}
	}
	return nil
}

// Quote returns a name as ParseList reads it, which is in backticks unless the name is plain.
func Quote(name string) string {
	if strings.HasPrefix(name, "`") || strings.ContainsFunc(name, endsWord) {
		return "`" + strings.ReplaceAll(name, "`", "``") + "`"
	}
	return name
}

// Fold returns the same string for names that some engine would treat as equal.
func Fold(name string) string { return strings.ToLower(strings.ToUpper(name)) }

// Sanitize replaces with an underscore each character that Delta refuses in a name.
func Sanitize(name string) string {
	return strings.Map(func(r rune) rune {
		if refusedByDelta(r) {
			return '_'
		}
		return r
	}, name)
}

func refusedByDelta(r rune) bool { return strings.ContainsRune(" ,;{}()\n\t=", r) }

// Indexes maps each field's name to its index.
func Indexes(fields []Field) map[string]int {
	indexes := make(map[string]int, len(fields))
	for i, f := range fields {
		indexes[f.Name] = i
	}
	return indexes
}
