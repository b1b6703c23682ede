package board

import (
	"strings"
	"testing"
)

func TestReceiveChecksWhatArrives(t *testing.T) {
	type value struct{ lane, number, size int }
	for name, c := range map[string]struct {
		values []value // for receiver 1 of 2
		want   string
	}{
		"in order":      {[]value{{1, 0, 16}, {3, 0, 16}, {1, 1, 16}}, ""},
		"repeated":      {[]value{{1, 0, 16}, {1, 0, 16}}, "value 0 where 1 was due"},
		"missing":       {[]value{{1, 0, 16}, {1, 2, 16}}, "value 2 where 1 was due"},
		"misrouted":     {[]value{{2, 0, 16}}, "a value of lane 2"},
		"cut":           {[]value{{1, 0, 15}}, "15 bytes instead of 16"},
		"first failure": {[]value{{1, 5, 16}, {2, 0, 16}}, "value 5 where 0 was due"},
	} {
		t.Run(name, func(t *testing.T) {
			driver, err := New(16)
			if err != nil {
				t.Fatal(err)
			}
			defer driver.Close()
			receiver, err := Open(driver.Path())
			if err != nil {
				t.Fatal(err)
			}
			defer receiver.Close()
			for _, v := range c.values {
				b := make([]byte, v.size)
				Number(b, v.lane, uint64(v.number))
				receiver.Receive(1, 2, b, 1)
			}
			if err := driver.Err(); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Fatalf("got %v, want %q", err, c.want)
			}
		})
	}
}
