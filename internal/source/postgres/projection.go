package postgres

import (
	"slices"

	"github.com/logplayer/logplayer/internal/connector/choose"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// A projection turns rows as they are read into those that the log gets, for which it is the mapper.
type projection struct {
	*mapper
	// read is for the rows as they come, and where tests those.
	read  *mapper
	where *choose.Condition
	// hider is nil if the log gets the columns as they are read.
	hider  *choose.Hider
	unused []int // of those that are read
}

// usedColumns returns those that are sent or tested.
func (t tableState) usedColumns(columns []attribute) []attribute {
	tested := t.tested()
	return slices.DeleteFunc(slices.Clone(columns), func(a attribute) bool { return t.treatment(a) == choose.Omitted && !slices.Contains(tested, a.Number) })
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
	if err != nil || !t.filter.Hides() {
		return p, err
	}
	p.hider = choose.NewHider(t.hashKey)
	tested := t.tested()
	for i, a := range columns {
		if treatment := t.treatment(a); treatment != choose.Omitted {
			p.hider.Send(i, treatment == choose.Hashed)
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

func (p *projection) apply(row pg.Row) pg.Row { return p.hider.Apply(row) }

// placesOf returns where the log has some of the columns that are read, less those that it does not get.
func (p *projection) placesOf(read []int) (places []int) {
	if p.hider == nil {
		return read
	}
	for i, place := range p.hider.Places {
		if slices.Contains(read, place) {
			places = append(places, i)
		}
	}
	return places
}
