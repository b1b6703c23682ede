package record

// Skims returns a function that tells which records the log would take without decoding them.
func Skims(d Decoder) func([]byte) bool {
	s := skimmerFor(d)
	return s.passes
}
