package mysql

import (
	"slices"

	"github.com/logplayer/logplayer/internal/base/sqlrow"
	driver "github.com/logplayer/logplayer/internal/driver/mysql"
)

// A parser reads as much of a statement as tells what that does to tables. The server has accepted the statement.
type parser struct{ rest []driver.Token }

func (p *parser) peek() driver.Token {
	if len(p.rest) == 0 {
		return driver.Token{}
	}
	return p.rest[0]
}

func (p *parser) take() driver.Token {
	next := p.peek()
	p.rest = p.rest[min(1, len(p.rest)):]
	return next
}

// accept takes some keywords or signs, if they all come next.
func (p *parser) accept(words ...string) bool {
	for i, word := range words {
		if i >= len(p.rest) || !p.rest[i].Is(word) {
			return false
		}
	}
	p.rest = p.rest[len(words):]
	return true
}

// acceptAny takes one of some keywords or signs, if it comes next.
func (p *parser) acceptAny(words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return p.accept(word) })
}

// has reports whether any of some keywords is still to come.
func (p *parser) has(words ...string) bool {
	return slices.ContainsFunc(p.rest, func(t driver.Token) bool { return t.Is(words...) })
}

// skipTo takes all up to a keyword or sign, and that too. It takes nothing if there is none.
func (p *parser) skipTo(word string) bool {
	i := slices.IndexFunc(p.rest, func(t driver.Token) bool { return t.Is(word) })
	p.rest = p.rest[i+1:]
	return i >= 0
}

// word takes a name, and returns "" if something else comes next.
func (p *parser) word() string {
	if next := p.take(); next.Kind != driver.Sign {
		return next.Text
	}
	return ""
}

// table takes a table's name. Its database is "" if it has none.
func (p *parser) table() (database, table string) {
	p.accept(".")
	table = p.word()
	if p.accept(".") {
		return table, p.word()
	}
	return "", table
}

// list takes items with commas between, up to the end or to a parenthesis that closes them.
func (p *parser) list() []*parser {
	items, depth := []*parser{{}}, 0
	for len(p.rest) > 0 {
		next, item := p.take(), items[len(items)-1]
		switch {
		case depth == 0 && next.Is(")"):
			return items
		case depth == 0 && next.Is(","):
			items = append(items, new(parser))
			continue
		case next.Is("("):
			depth++
		case next.Is(")"):
			depth--
		}
		item.rest = append(item.rest, next)
	}
	return items
}

func (p *parser) names() (names []string) {
	p.skipTo("(")
	for _, item := range p.list() {
		names = append(names, item.word())
	}
	return names
}

// foreignKey takes what follows FOREIGN KEY.
func (p *parser) foreignKey(name func(database, table string) sqlrow.Name) (key foreignKey) {
	key.columns = p.names()
	p.accept("REFERENCES")
	key.parent = name(p.table())
	key.referenced = p.names()
	for p.skipTo("ON") {
		own := &key.onUpdate
		if p.take().Is("DELETE") {
			own = &key.onDelete
		}
		if p.accept("CASCADE") {
			*own = cascade
		} else if p.accept("SET", "NULL") {
			*own = setNull
		}
	}
	return key
}
