package delta

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/logplayer/logplayer/internal/row/tablename"
)

// A Pattern is the part of a target's URL from its first folder that has {schema} or {table}.
type Pattern string

const (
	schemaMark, tableMark = tablename.SchemaMark, tablename.TableMark
	catalogFolder         = "_logplayer"
)

var marks = regexp.MustCompile(`\{[^{}/]*\}`)

// cutPattern splits a path before its pattern, which is empty if it has none.
func cutPattern(path string) (root string, pattern Pattern, err error) {
	if !strings.Contains(path, schemaMark) && !strings.Contains(path, tableMark) {
		return path, "", nil
	}
	first := marks.FindStringIndex(path)[0]
	root = path[:strings.LastIndex(path[:first], "/")+1]
	for _, mark := range marks.FindAllString(path, -1) {
		if mark != schemaMark && mark != tableMark {
			return "", "", fmt.Errorf("the url has %.40q, and may have only %s and %s", mark, schemaMark, tableMark)
		}
	}
	if !strings.Contains(path, tableMark) {
		return "", "", errors.New("the url has {schema}, so it needs {table} too")
	}
	return root, Pattern(strings.Trim(path[len(root):], "/")), nil
}

// catalog returns the folder of a lake's catalog. Lakes with different patterns may share their root.
func (p Pattern) catalog() string { return catalogFolder + "/" + hash(string(p)) }

func (p Pattern) folderOf(name string) string { return tablename.Fill(string(p), name, escapeName) }

// escapeName returns a name that is one part of a path in any file system or URL, and none that Delta or the lake has a
// use for. Each other byte becomes ~ and its two hex digits, since engines disagree on whether to decode a %.
func escapeName(name string) string {
	isTaken := name[0] == '.' || strings.HasPrefix(name, catalogFolder) || strings.HasPrefix(name, logFolder)
	var escaped strings.Builder
	for i, r := range name {
		if (unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("_-.", r)) && (i > 0 || !isTaken) {
			escaped.WriteRune(r)
			continue
		}
		for _, b := range []byte(string(r)) {
			fmt.Fprintf(&escaped, "~%02X", b)
		}
	}
	const longest = 100 // so that both names fit in one part
	if escaped.Len() > longest {
		return strings.ToValidUTF8(escaped.String()[:longest-18], "") + "~~" + hash(name)
	}
	return escaped.String()
}

// checkDistinct rejects a new table whose folder another table has.
func (p Pattern) checkDistinct(shares []*share, known map[string]uint64) error {
	var owners map[string]string
	for _, s := range shares {
		if _, isKnown := known[s.name]; isKnown {
			continue
		}
		if owners == nil {
			owners = make(map[string]string, len(known))
			for name := range known {
				owners[p.folderOf(name)] = name
			}
		}
		folder := p.folderOf(s.name)
		if owner, isTaken := owners[folder]; isTaken {
			return reject(s.name, lastingError{fmt.Errorf("its folder would be %s, which is that of table %q", folder, owner),
				"Put {schema}/{table} in the target's url, or leave one of the two out of its `tables`"})
		}
		owners[folder] = s.name
	}
	return nil
}
