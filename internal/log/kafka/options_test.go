package kafka

import (
	"strings"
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

func TestParseURL(t *testing.T) {
	check.Equal(t, check.Must(ParseURL("kafka://a:1,[::1]:2/my.log")).StateTopic(), "my.log-state")
	for _, bad := range []string{"kafka://a:1", "kafka://a/t", "kafka://a:1,/t", "kafka://a:1/t?x=1", "kafka://user:secret@a:1/t"} {
		_, err := ParseURL(bad)
		check.Error(t, err, "is not a Kafka URL")
		check.Equal(t, strings.Contains(err.Error(), "secret"), false)
	}
}
