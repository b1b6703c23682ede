package client

import (
	"context"
	"testing"
)

// SetLookUp stands in for DNS until the test ends.
func SetLookUp(t *testing.T, hosts func(name string) []string) {
	dns := lookUp
	lookUp = func(_ context.Context, name string) ([]string, error) { return hosts(name), nil }
	t.Cleanup(func() { lookUp = dns })
}
