package writer

import (
	"fmt"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

func (r *rig) step(s Session, state []byte, transactions ...span.Transaction) error {
	receipt, err := r.AppendInSession(r.t.Context(), s, transactions, func([]byte) ([]byte, error) { return state, nil })
	if err != nil {
		return err
	}
	return r.Sync(receipt)
}

// age moves the writer's clock on.
func (r *rig) age(d time.Duration) {
	later := r.env.Now().Add(d)
	r.env.Now = func() time.Time { return later }
}

func TestASessionOutlastsItsEntriesUntilItsLifeIsOver(t *testing.T) {
	r := newRig(t)
	s := Session{Name: "client", Life: 48 * time.Hour}
	check.OK(t, r.step(s, []byte("one"), requestOf("records").Transaction))
	check.OK(t, r.step(s, nil, requestOf("a retry").Transaction))
	r.trim()
	r.restart()
	check.Equal(t, r.Info().End.Index(), 1)
	for _, want := range []string{"one", ""} {
		r.age(25 * time.Hour)
		check.OK(t, r.Maintain())
		check.Equal(t, string(r.SessionState("client")), want)
	}
}

func TestSessionsLeaveRoomForOtherProducers(t *testing.T) {
	r := newRig(t)
	fill := func(prefix string, isDisposable bool) (n int, err error) {
		for ; err == nil; n++ {
			err = r.step(Session{fmt.Sprint(prefix, n), time.Hour, isDisposable}, make([]byte, 30<<10))
		}
		return n, err
	}
	first, err := fill("kafka", true)
	check.Error(t, err, "have reached their limit")
	check.Error(t, r.step(Session{"kafka0", time.Hour, true}, make([]byte, 63<<10)), "have reached their limit")
	_, _, err = r.AppendOnce(t.Context(), "named", 1, requestOf("records"))
	check.OK(t, err)
	check.Error(t, r.step(Session{Name: "named", Life: time.Hour}, []byte("x")), "another kind of producer")

	r.age(reconnectGrace)
	second, _ := fill("mqtt", false)
	r.age(reconnectGrace)
	third, _ := fill("later", false)
	check.Equal(t, []int{second, third}, []int{first, 1})
}

func TestAHeldSessionIsNotForgotten(t *testing.T) {
	r := newRig(t)
	release := r.HoldSession("client")
	check.OK(t, r.step(Session{Name: "client", Life: time.Hour}, []byte("one")))
	r.age(2 * time.Hour)
	check.OK(t, r.Maintain())
	check.Equal(t, r.Producers()[0].Connected, true)
	check.Error(t, r.ForgetProducer("client"), "has been opened")
	release()
	check.OK(t, r.ForgetProducer("client"))
}
