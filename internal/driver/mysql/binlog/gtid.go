package binlog

import (
	"fmt"
	"slices"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/google/uuid"
)

// A GTID names a transaction on every server that has it.
type GTID struct {
	// MySQL's has a UUID and perhaps a tag, and MariaDB's a domain and a server.
	UUID           uuid.UUID
	Tag            string
	Domain, Server uint32
	// Number is 0 for a transaction that has no GTID.
	Number uint64
}

func (g GTID) isMariaDB() bool { return g.UUID == uuid.Nil }

// parseGTID also reports whether the event stands for a BEGIN.
func parseGTID(h header, body []byte) (g GTID, begins bool, err error) {
	c := cursor{rest: body}
	switch h.kind {
	case replication.GTID_EVENT:
		c.take(1)
		copy(g.UUID[:], c.take(16))
		g.Number = c.number(8)
	case replication.MARIADB_GTID_EVENT:
		g.Number, g.Domain, g.Server = c.number(8), uint32(c.number(4)), h.server
		begins = c.number(1)&replication.BINLOG_MARIADB_FL_STANDALONE == 0
	case replication.GTID_TAGGED_LOG_EVENT:
		var tagged replication.GtidTaggedLogEvent
		defer func() {
			if recover() != nil { // the library does not check its bounds
				err = errMalformed
			}
		}()
		err = tagged.Decode(body)
		copy(g.UUID[:], tagged.SID)
		g.Tag, g.Number = tagged.Tag.String(), uint64(tagged.GNO)
	}
	if c.isShort {
		err = errMalformed
	}
	return g, begins, err
}

// A GTIDSet never changes. MariaDB's is the latest GTID of each domain. The zero GTIDSet is empty.
type GTIDSet struct {
	// MySQL's is a set, and a run of numbers from first up to that of the latest, which is cheap to extend.
	set    *wire.MysqlGTIDSet
	first  uint64
	latest GTID

	domains []GTID
}

// ParseGTIDs reads a set as either server writes it.
func ParseGTIDs(text string) (s GTIDSet, err error) {
	text = strings.Join(strings.Fields(text), "")
	if strings.Contains(text, ":") {
		parsed, err := wire.ParseMysqlGTIDSet(text)
		s.set, _ = parsed.(*wire.MysqlGTIDSet)
		return s, err
	}
	for one := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		var g GTID
		if _, err := fmt.Sscanf(one, "%d-%d-%d", &g.Domain, &g.Server, &g.Number); err != nil {
			return s, fmt.Errorf("%.100q is no GTID", one)
		}
		s.domains = append(s.domains, g)
	}
	return s, nil
}

// With returns the set after one more transaction.
func (s GTIDSet) With(g GTID) GTIDSet {
	switch {
	case g.isMariaDB():
		others := slices.DeleteFunc(slices.Clone(s.domains), func(other GTID) bool { return other.Domain == g.Domain })
		return GTIDSet{domains: append(others, g)}
	case g.UUID == s.latest.UUID && g.Tag == s.latest.Tag && g.Number == s.latest.Number+1:
		s.latest = g
		return s
	}
	return GTIDSet{set: s.fold(), first: g.Number, latest: g}
}

// fold returns all of a set of MySQL's, as one of the caller's own.
func (s GTIDSet) fold() *wire.MysqlGTIDSet {
	all := new(wire.NewMysqlGTIDSet())
	if s.set != nil {
		all = s.set.Clone().(*wire.MysqlGTIDSet)
	}
	if s.first != 0 {
		source := strings.TrimSuffix(s.latest.UUID.String()+":"+s.latest.Tag, ":")
		_ = all.Update(fmt.Sprintf("%s:%d-%d", source, s.first, s.latest.Number)) // the server has spelled its parts
	}
	return all
}

// Covers reports whether a set has all of another. For MariaDB it must have the latest GTID of each domain and server, as
// gtid_binlog_state does.
func (s GTIDSet) Covers(other GTIDSet) bool {
	for _, g := range other.domains {
		if !slices.ContainsFunc(s.domains, func(own GTID) bool { return own.Domain == g.Domain && own.Server == g.Server && own.Number >= g.Number }) {
			return false
		}
	}
	return s.fold().Contain(other.fold())
}

// Has reports whether the set has a transaction.
func (s GTIDSet) Has(g GTID) bool {
	if g.isMariaDB() {
		return slices.ContainsFunc(s.domains, func(own GTID) bool { return own.Domain == g.Domain && own.Number >= g.Number })
	}
	return s.Covers(GTIDSet{}.With(g))
}

func (s GTIDSet) String() string {
	if s.domains == nil {
		return s.fold().String()
	}
	var texts []string
	for _, g := range s.domains {
		texts = append(texts, fmt.Sprintf("%d-%d-%d", g.Domain, g.Server, g.Number))
	}
	slices.Sort(texts)
	return strings.Join(texts, ",")
}

// MarshalText implements encoding.TextMarshaler.
func (s GTIDSet) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *GTIDSet) UnmarshalText(text []byte) (err error) {
	*s, err = ParseGTIDs(string(text))
	return err
}
