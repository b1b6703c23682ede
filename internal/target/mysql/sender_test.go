//go:build mysql

package mysql_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/span"
)

// With so much in each row, a few hundred fill many packets.
var padding = strings.Repeat("x", 4000)

func TestChangesOfAKeyKeepTheirOrderAcrossPackets(t *testing.T) {
	r, random := newRig(t), rand.New(rand.NewPCG(1, 2))
	s := r.source("public.t", "id", postgres("id", "integer"), postgres("v", "text"))
	var entry []span.Mutation
	rows := map[string]span.Mutation{}
	for i := range 4000 {
		key := fmt.Sprint(random.IntN(1000))
		switch {
		case i == 500:
			entry = append(entry, s.truncate())
			clear(rows)
		case i%4 == 0:
			entry = append(entry, s.delete(key))
			delete(rows, key)
		default:
			rows[key] = s.put(key, fmt.Sprint(i, padding))
			entry = append(entry, rows[key])
		}
	}
	r.apply(entry...)
	r.shows(s, slices.Collect(maps.Values(rows))...)
}

func TestAnAddSeesAPutThatIsOnItsWay(t *testing.T) {
	r := newRig(t)
	var entry []span.Mutation
	for i := range 300 {
		entry = append(entry, span.Put("kv", fmt.Append(nil, "filler", i), []byte(padding)), span.Put("kv", fmt.Append(nil, i), []byte("5")))
		if i >= 100 && i%50 == 0 {
			entry = append(entry, span.Add("kv", fmt.Append(nil, i-30), 1))
		}
	}
	r.apply(entry...)
	r.want("SELECT `key` FROM kv WHERE value = '6' ORDER BY 1", "120", "170", "220", "70")
}

func TestARejectedPacketLeavesNothingOfItsEntry(t *testing.T) {
	r := newRig(t)
	r.sql("CREATE TABLE t (id int PRIMARY KEY, v longtext, CONSTRAINT no_bad_row CHECK (v <> 'bad'))")
	s, other := r.source("public.t", "id", postgres("id", "integer"), postgres("v", "text")), r.numbers("public.other")
	const rows = 3000
	for _, bad := range []int{0, rows / 2, rows - 1} {
		var entry []span.Mutation
		for i := range rows {
			entry = append(entry, s.put(fmt.Sprint(i), padding), other.put(fmt.Sprint(i), "1"))
		}
		entry[2*bad] = s.put("-1", "bad")
		r.rejects("no_bad_row", append(entry, other.truncate())...)
		r.rejects(`table "t": `, entry...)
		r.want("SELECT COUNT(*) FROM t; SELECT COUNT(*) FROM other", "0", "0")
	}
	r.apply(s.put("1", "good"))
	r.shows(s, s.put("1", "good"))
}
