//go:build race

package rpc

import "runtime"

// Under synctest, Go 1.26 runs a timer that is already due on the caller's thread, with one race context for the whole
// bubble. Two threads that do so at once, as bufconn's dials do, crash the detector. It finds races with one thread too.
func init() { runtime.GOMAXPROCS(1) }
