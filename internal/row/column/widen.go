package column

import (
	"math"
	"math/big"
)

// integerDigits is how many digits a value of each integer kind can have.
var integerDigits = map[Kind]int{Byte: 3, Short: 5, Integer: 10, Long: 19}

// Widens reports whether every value of one type is exactly a value of another. An integer or a decimal is also
// exactly its text.
func Widens(from, to Type) bool {
	wholeDigits, isInteger := integerDigits[from.Kind]
	if from.Kind == Decimal {
		wholeDigits = from.Precision - from.Scale
	} else if !isInteger {
		return from.Kind == Float && to.Kind == Double
	}
	if to.Kind == Decimal {
		return to.Scale >= from.Scale && to.Precision-to.Scale >= wholeDigits
	}
	return to.Kind == String || isInteger && integerDigits[to.Kind] >= wholeDigits
}

// Widen returns the leaf with its values in another type, for which Widens must be true. A decimal may be held as a
// number or in any count of bytes, as other engines' files have it.
func (l *Leaf) Widen(from, to Type) Leaf {
	wide := Leaf{Def: l.Def, Rep: l.Rep}
	factor := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(max(to.Scale-from.Scale, 0))), nil)
	var n big.Int
	for i := range l.Values() {
		if to.Kind == Double {
			wide.U64 = append(wide.U64, math.Float64bits(float64(math.Float32frombits(l.U32[i]))))
			continue
		}
		l.unscaled(i, &n)
		switch to.Kind {
		case String:
			wide.AddBytes([]byte(FormatDecimal(decimalBytes(&n), from.Scale)))
		case Decimal:
			wide.AddBytes(decimalBytes(n.Mul(&n, factor)))
		case Long:
			wide.U64 = append(wide.U64, uint64(n.Int64()))
		default:
			wide.U32 = append(wide.U32, uint32(n.Int64()))
		}
	}
	return wide
}

// unscaled sets n to an integer, or to a decimal without its point.
func (l *Leaf) unscaled(i int, n *big.Int) {
	switch {
	case l.Data != nil:
		setSigned(n, l.Bytes(i))
	case l.U32 != nil:
		n.SetInt64(int64(int32(l.U32[i])))
	default:
		n.SetInt64(int64(l.U64[i]))
	}
}

// setSigned sets n to a number that is big-endian in two's complement.
func setSigned(n *big.Int, value []byte) {
	n.SetBytes(value)
	if value[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(value))))
	}
}

var decimalModulus = new(big.Int).Lsh(big.NewInt(1), 128)

func decimalBytes(n *big.Int) []byte {
	return new(big.Int).Mod(n, decimalModulus).FillBytes(make([]byte, 16))
}
