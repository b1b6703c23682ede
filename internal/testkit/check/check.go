// Package check holds the few assertions that the tests share. Each ends the test if it fails.
package check

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
)

// OK fails on an error.
func OK(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Must returns a value, and panics on an error. It is for setting a test up.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Equal fails unless the values are deeply equal.
func Equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %.2000s\nwant %.2000s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

// Error fails unless there is an error whose text has all the parts.
func Error(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one with %q", parts)
	}
	Contains(t, err.Error(), parts...)
}

// Contains fails unless the text has all the parts.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in: %.2000s", part, text)
		}
	}
}

// Eventually waits for a condition. The limit is exact only under a fake clock; under a real one,
// give it far more than is needed.
func Eventually(t testing.TB, limit time.Duration, what string, condition func() bool) {
	t.Helper()
	for start := time.Now(); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > limit {
			t.Fatalf("not within %v: %s", limit, what)
		}
	}
}
