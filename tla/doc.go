// Package tla checks the TLA+ specification of the protocol with TLC, and checks traces of the Go
// code against it. It consists of tests behind the build tag tla. Run them with `make tla`.
package tla
