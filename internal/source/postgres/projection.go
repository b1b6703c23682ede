package postgres

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// A projection turns rows as they are read into those that the log gets, for which it is the mapper.
type projection struct {
	*mapper
	// read is for the rows as they come, and where tests those.
	read  *mapper
	where *condition
	// places has where each of the log's columns is among those that are read. It is nil if they are the same.
	places   []int
	isHashed []bool
	unused   []int // of those that are read
	mac      hash.Hash
}

// usedColumns returns those that are sent or tested.
func (t tableState) usedColumns(columns []attribute) []attribute {
	tested := t.tested()
	return slices.DeleteFunc(slices.Clone(columns), func(a attribute) bool { return t.treatment(a) == omitted && !slices.Contains(tested, a.Number) })
}

// newProjection is for rows that are read with some columns.
func (t tableState) newProjection(columns []attribute) (*projection, error) {
	schema, err := schemaOf(t.name.String(), columns, t.Shape.Key, t.MoneyScale)
	if err != nil {
		return nil, err
	}
	p := &projection{read: newMapper(schema, t.Placement)}
	p.mapper = p.read
	p.where, err = t.newCondition(columns)
	if err != nil || !t.filter.hides() {
		return p, err
	}
	p.places, p.mac = []int{}, hmac.New(sha256.New, t.hashKey)
	tested := t.tested()
	for i, a := range columns {
		if treatment := t.treatment(a); treatment != omitted {
			p.places, p.isHashed = append(p.places, i), append(p.isHashed, treatment == hashed)
		} else if !slices.Contains(tested, a.Number) {
			p.unused = append(p.unused, i)
		}
	}
	schema, err = schemaOf(t.name.String(), t.sentColumns(columns), t.Shape.Key, t.MoneyScale)
	p.mapper = newMapper(schema, t.Placement)
	return p, err
}

// blank takes the values that nothing needs out of a row of the stream, so that they can cause no flaw.
func (p *projection) blank(t *tuple) {
	if p.unused == nil || !t.present {
		return
	}
	for _, i := range p.unused {
		t.row[i] = nil
	}
	t.unchanged = slices.DeleteFunc(t.unchanged, func(i int) bool { return slices.Contains(p.unused, i) })
}

func (p *projection) apply(row pg.Row) pg.Row {
	if p.places == nil {
		return row
	}
	projected := make(pg.Row, len(p.places))
	for i, place := range p.places {
		projected[i] = row[place]
		if p.isHashed[i] && row[place] != nil {
			p.mac.Reset()
			p.mac.Write(row[place])
			projected[i] = hex.AppendEncode(nil, p.mac.Sum(nil))
		}
	}
	return projected
}

// placesOf returns where the log has some of the columns that are read, less those that it does not get.
func (p *projection) placesOf(read []int) (places []int) {
	if p.places == nil {
		return read
	}
	for i, place := range p.places {
		if slices.Contains(read, place) {
			places = append(places, i)
		}
	}
	return places
}

// minHashKey is as many bytes as keep a key from being guessed.
const minHashKey = 16

func (s *Source) setHashKey(key string) error {
	s.hashKey = []byte(strings.TrimSpace(key))
	if len(s.hashKey) < minHashKey {
		return problem.Errorf("the key has fewer than %d bytes", minHashKey).Fix("To make one: openssl rand -hex 32")
	}
	return nil
}

// hashKeyOf returns what tells the key of a filter's hashes from another, or "" if it has none.
func (s *Source) hashKeyOf(f filter) string {
	if len(f.Hash) == 0 {
		return ""
	}
	mac := hmac.New(sha256.New, s.hashKey)
	mac.Write([]byte("\x00which no text of PostgreSQL's can be"))
	return hex.EncodeToString(mac.Sum(nil)[:8])
}
