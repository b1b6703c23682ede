package column

import (
	"cmp"
	"fmt"
	"slices"
)

// Union returns the old fields, plus those that only next has, at any depth. The added fields are optional and
// have Delta's plain types, with no unit, zone or json. The old ones are unchanged. It fails if a field has different types in the two.
func Union(old, next []Field) ([]Field, error) { return union(old, next, "") }

func union(old, next []Field, path string) (all []Field, err error) {
	all = slices.Clone(old)
	indexes := make(map[string]int, len(old))
	for i, f := range old {
		indexes[Fold(f.Name)] = i
	}
	for _, f := range next {
		i, found := indexes[Fold(f.Name)]
		switch {
		case !found:
			indexes[Fold(f.Name)] = len(all)
			all = append(all, Field{f.Name, f.optional()})
		case all[i].Name != f.Name:
			return nil, fmt.Errorf("column %q is %q in the table, and names may not differ by case alone", path+f.Name, path+all[i].Name)
		case all[i].Kind != f.Kind || all[i].Precision != f.Precision || all[i].Scale != f.Scale:
			return nil, fmt.Errorf("column %q is %v in the table, and cannot become %v", path+f.Name, all[i].optional(), f.optional())
		case f.Kind.Nested():
			all[i].Fields, err = union(all[i].Fields, f.Fields, path+f.Name+".")
			if err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

func (t Type) optional() Type {
	t = Type{Kind: t.Kind, Precision: t.Precision, Scale: t.Scale, Fields: slices.Clone(t.Fields)}
	for i := range t.Fields {
		t.Fields[i].Type = t.Fields[i].optional()
	}
	if t.Kind == Map {
		t.Fields[0].Required = true
	}
	return t
}

// WithMissing returns the fields, and after them those of more whose names they lack.
func WithMissing(fields, more []Field) []Field {
	all := slices.Clip(fields)
	for _, f := range more {
		if Find(fields, f.Name) < 0 {
			all = append(all, f)
		}
	}
	return all
}

// Extend is Union for a table's next definition, which may only add optional fields and declare units and zones.
// One that was declared stays, even if the next definition leaves it out.
func Extend(old, next []Field) ([]Field, error) {
	all, err := extend(old, next, "")
	if err != nil {
		return nil, err
	}
	return all, checkSameRequired(all, next, "")
}

// extend matches names exactly, since a registered table may have two that differ only by case.
func extend(old, next []Field, path string) (all []Field, err error) {
	all = slices.Clone(old)
	indexes := Indexes(old)
	for _, f := range next {
		i, found := indexes[f.Name]
		if !found {
			i, all = len(all), append(all, Field{f.Name, Type{Kind: f.Kind, Precision: f.Precision, Scale: f.Scale, JSON: f.JSON}})
		}
		own := &all[i]
		switch {
		case own.Kind != f.Kind || own.Precision != f.Precision || own.Scale != f.Scale || own.JSON != f.JSON:
			own.Required, f.Required = false, false // which is not the difference
			return nil, fmt.Errorf("column %q is %v in the table, and cannot become %v", path+f.Name, own.Type, f.Type)
		case own.Unit != "" && f.Unit != "" && own.Unit != f.Unit:
			return nil, fmt.Errorf("column %q has the unit %s in the table, which cannot become %s", path+f.Name, own.Unit, f.Unit)
		case own.Zone != nil && f.Zone != nil && own.Zone != f.Zone:
			return nil, fmt.Errorf("column %q has the zone %v in the table, which cannot become %v", path+f.Name, own.Zone, f.Zone)
		}
		own.Unit, own.Zone = cmp.Or(own.Unit, f.Unit), cmp.Or(own.Zone, f.Zone)
		own.Fields, err = extend(own.Fields, f.Fields, path+f.Name+".")
		if err != nil {
			return nil, err
		}
		if f.Kind == Map {
			own.Fields[0].Required = true
		}
	}
	return all, nil
}

func checkSameRequired(all, next []Field, path string) error {
	indexes := Indexes(next)
	for _, f := range all {
		i, found := indexes[f.Name]
		switch {
		case !found:
			return fmt.Errorf("column %q is in the table, and cannot be removed", path+f.Name)
		case next[i].Required && !f.Required:
			return fmt.Errorf("column %q cannot be required, since earlier records may lack it", path+f.Name)
		case !next[i].Required && f.Required:
			return fmt.Errorf("column %q is required in the table, and cannot become optional", path+f.Name)
		default:
			if err := checkSameRequired(f.Fields, next[i].Fields, path+f.Name+"."); err != nil {
				return err
			}
		}
	}
	return nil
}
