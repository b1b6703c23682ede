package mqtt

import (
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestAWillIsAppendedUnlessItsClientDisconnects(t *testing.T) {
	inBothVersions(t, func(t *testing.T, v5 bool) {
		r := newRig(t)
		r.connect(hello{v5: v5, id: "c", will: "withdrawn"}).leave()
		r.connect(hello{v5: v5, will: "vanished"}).vanish()
		r.has("vanished")
		r.connect(hello{v5: v5, id: "c", lasting: true, properties: expiry(600), will: "taken over"})
		r.connect(hello{v5: v5, id: "c", lasting: true, properties: expiry(600), will: "crashed"})
		r.has("vanished", "taken over")
		r.crash()
		r.has("vanished", "taken over", "crashed")
		r.crash()
		r.connect(hello{v5: v5, id: "c"}).leave()
		r.has("vanished", "taken over", "crashed")
		check.Equal(t, len(r.log.Producers()), 0)
	})
}

func TestASilentClientIsDisconnected(t *testing.T) {
	r := newRig(t)
	p := r.connect(hello{v5: true, keepAlive: 1, will: "silent"})
	p.expectReason("\xE0", "\x8D", "nothing for 1.5s")
	r.has("silent")
}

func TestDelayedWills(t *testing.T) {
	r := newRig(t)
	delayed := func(will string, delay, seconds uint32) hello {
		return hello{v5: true, id: "c", lasting: true, properties: expiry(seconds), will: will, willProps: "\x18" + u32(delay)}
	}
	r.connect(delayed("resumed", 600, 600)).vanish()
	r.connect(delayed("resumed after a crash", 600, 600))
	r.crash()
	r.connect(delayed("started over", 600, 600)).vanish()
	r.connect(hello{v5: true, id: "c"}).leave()
	r.has("started over")

	r.connect(delayed("expired", 600, 0)).vanish()
	r.has("started over", "expired")
	const withWill = "\xE0\x01\x04"
	r.connect(delayed("waited", 1, 600)).send(withWill)
	r.has("started over", "expired", "waited")
}

func TestAWillThatNoLongerFitsIsLogged(t *testing.T) {
	r := newRig(t)
	p := r.connect(hello{id: "c", will: "gone"})
	r.createTable("t", "n:long", "")
	p.vanish()
	r.logs(`msg="a will is refused" error="the will of /c: table \"t\" refuses`)
}
