package kafka

import (
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestTheNotesThatNameALog(t *testing.T) {
	log := view{id: [16]byte{0: 0xab, 7: 1, 15: 3}}
	check.Equal(t, log.logID(), 0xab00000000000002)
	l := new(Log)
	check.OK(t, l.checkNote(log, "topic", []byte("ab000000000000010000000000000003")))
	check.OK(t, l.checkNote(log, "format", []byte("1")))
	check.OK(t, l.checkNote(log, "format", []byte("2")))
	check.Error(t, l.checkNote(log, "format", []byte("3")), "this release reads formats up to 2")
}
