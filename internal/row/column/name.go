package column

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/logplayer/logplayer/internal/base/limit"
)

// Check returns an error unless every engine that reads Delta tables will accept these columns.
func Check(fields []Field) error {
	count := 0
	return checkNames(fields, &count)
}

func checkNames(fields []Field, count *int) error {
	seen := map[string]string{}
	for _, f := range fields {
		if err := limit.CheckName("column", f.Name); err != nil {
			return err
		}
		if i := strings.IndexFunc(f.Name, invalidInName); i >= 0 {
			return fmt.Errorf("the name %q has %q, which a Delta column's may not", f.Name, []rune(f.Name[i:])[0])
		}
		if other, twice := seen[Fold(f.Name)]; twice {
			return fmt.Errorf("%q and %q are one name to Delta, which ignores case", other, f.Name)
		}
		seen[Fold(f.Name)] = f.Name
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

// invalidInName also covers the characters that ParseList cannot read in a name.
func invalidInName(r rune) bool {
	return refusedByDelta(r) || unicode.IsSpace(r) || unicode.IsControl(r) || strings.ContainsRune(punctuation, r)
}

// Indexes maps each field's name to its index.
func Indexes(fields []Field) map[string]int {
	indexes := make(map[string]int, len(fields))
	for i, f := range fields {
		indexes[f.Name] = i
	}
	return indexes
}
