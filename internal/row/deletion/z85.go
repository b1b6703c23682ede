package deletion

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
)

// Z85 writes each four bytes as five digits of base 85.
const z85Digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"

func encodeZ85(data []byte) string {
	var text []byte
	for group := range slices.Chunk(data, 4) {
		var digits [5]byte
		n := binary.BigEndian.Uint32(group)
		for i := range digits {
			digits[4-i], n = z85Digits[n%85], n/85
		}
		text = append(text, digits[:]...)
	}
	return string(text)
}

func decodeZ85(text string) (data []byte, err error) {
	if len(text)%5 != 0 || strings.Trim(text, z85Digits) != "" {
		return nil, fmt.Errorf("%.100q is not in the encoding Z85", text)
	}
	for group := range slices.Chunk([]byte(text), 5) {
		var n uint32
		for _, digit := range group {
			n = n*85 + uint32(strings.IndexByte(z85Digits, digit))
		}
		data = binary.BigEndian.AppendUint32(data, n)
	}
	return data, nil
}
