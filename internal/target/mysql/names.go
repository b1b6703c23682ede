package mysql

import (
	"fmt"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/span"
)

// tableName returns the name here of a table of the log. Two may get the same, which the registry then refuses.
func (c *session) tableName(nameInLog string, schema span.Schema) (string, error) {
	columns := schema.Columns()
	return c.nameFor(nameInLog, len(columns) > 0 && columns[0].MySQLType != "")
}

func (c *session) nameFor(nameInLog string, isOfMySQL bool) (string, error) {
	name := nameInLog
	if parts, err := sqlrow.ParseName(nameInLog, "", len(nameInLog)); err == nil && parts.Schema != "" {
		name = parts.Table
		if parts.Schema != "public" && !isOfMySQL {
			name = parts.Schema + "_" + name
		}
	}
	if strings.HasPrefix(strings.ToLower(name), ownPrefix) {
		return "", reject(name, "names that start with %s are kept for the target's own tables", ownPrefix)
	}
	if c.foldsNames {
		name = strings.ToLower(name)
	}
	if legal := legalStart(name, maxName); legal != name {
		name = legalStart(name, maxName-9) + fmt.Sprintf("_%08x", uint32(xxhash.Sum64String(name)))
	}
	return strings.Clone(name), nil // which does not keep the span
}

// A name has at most maxName characters. It is also a file's, in which any but a letter, a digit or _ takes 5 bytes.
const maxName, maxFileName = 64, 240

// legalStart returns as much of a name as the server takes, if it has so many characters left for it.
func legalStart(name string, room int) string {
	fileRoom := maxFileName - (maxName - room)
	for i, r := range name {
		room, fileRoom = room-1, fileRoom-5
		if r == '_' || '0' <= r && r <= '9' || 'a' <= r|0x20 && r|0x20 <= 'z' {
			fileRoom += 4
		}
		if room < 0 || fileRoom < 0 || r == 0 || r > 0xffff {
			name = name[:i]
			break
		}
	}
	return strings.TrimRight(name, " \t\n\v\f\r")
}

const copyPrefix = ownPrefix + "copy_"

// copyName returns the table in which a copy's rows gather. Those that the end of a copy needs have a suffix after it.
func (w *writer) copyName(nameInLog string) string {
	return fmt.Sprintf("%s%016x", copyPrefix, xxhash.Sum64String(w.log+"\x00"+nameInLog))
}

// droppedName returns a free name under which a table can be set aside.
func (c *session) droppedName(table string) (string, error) {
	for n := 1; ; n++ {
		prefix := fmt.Sprintf("%sdropped_%d_", ownPrefix, n)
		name := prefix + legalStart(table, maxName-len(prefix))
		if exists, err := c.exists(name); !exists {
			return name, err
		}
	}
}
