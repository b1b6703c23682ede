package message

import (
	"bytes"
	"testing"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestAPayloadCannotReplaceWhatTheProtocolSent(t *testing.T) {
	fields := []Field{{"topic", []byte(`"real"`)}, {"key", []byte(`"k"`)}}
	for payload, want := range map[string]string{
		`{"topic":"own"}`:                    `{"topic_2":"own","topic":"real","key":"k"}`,
		`{"topic":"real"}`:                   `{"topic":"real","key":"k"}`,
		`{"in":{"topic":1}}`:                 `{"in":{"topic":1},"topic":"real","key":"k"}`,
		`{ "t\u006fpic" : 1}`:                `{ "topic_2" : 1,"topic":"real","key":"k"}`,
		`{"key":1,"topic":2,"topic_2":null}`: `{"key_2":1,"topic_3":2,"topic_2":null,"topic":"real","key":"k"}`,
	} {
		object, rest, _ := keepBoth([]byte(payload), fields)
		c := Converter{record: object[:len(object)-1]}
		check.Equal(t, string(c.finish(rest)), want)
	}
}

func TestTextIsRefusedBeforeItsEscapesTakeMemory(t *testing.T) {
	for b, want := range map[byte]bool{'a': false, '\n': false, 0: false, 1: true} {
		check.Equal(t, isTooLarge(bytes.Repeat([]byte{b}, limit.Entry/4)), want)
	}
}
