package rows

import "github.com/logplayer/logplayer/internal/row/column"

// A source's column can change its type. Its values are text, so they can be decoded as any type that holds them.

var integerDigits = map[column.Kind]int{column.Byte: 3, column.Short: 5, column.Integer: 10, column.Long: 19}

// commonType returns the narrowest type that holds the values of two of a source's types. A string holds any.
func commonType(a, b column.Type) column.Type {
	if a.Kind > b.Kind {
		a, b = b, a
	}
	isInteger := integerDigits[a.Kind] > 0
	switch {
	case b.Kind == column.Decimal && (isInteger || a.Kind == column.Decimal):
		scale := max(a.Scale, b.Scale)
		precision := scale + max(integerDigits[a.Kind], a.Precision-a.Scale, b.Precision-b.Scale)
		if precision <= column.MaxPrecision {
			return column.Type{Kind: column.Decimal, Precision: precision, Scale: scale}
		}
	case a.Kind == b.Kind, isInteger && integerDigits[b.Kind] > 0, a.Kind == column.Float && b.Kind == column.Double:
		return b
	}
	return column.Type{Kind: column.String}
}

// widen gives each of a source's fields the type of the wanted column of its name, if that holds its values.
func widen(fields, wanted []column.Field) {
	indexes := column.Indexes(wanted)
	for i, f := range fields {
		j, isWanted := indexes[f.Name]
		if isWanted && !f.Kind.Nested() && commonType(f.Type, wanted[j].Type).String() == wanted[j].String() {
			fields[i].Type = wanted[j].Type
		}
	}
}
