package jsonl_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/logplayer/logplayer/internal/row/jsonl"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

// objects returns each object's text, and puts its line before one that is malformed.
func objects(r io.Reader) (all []string, err error) {
	for objects := jsonl.NewObjects(r); ; {
		switch object, err := objects.Next(); {
		case errors.Is(err, io.EOF):
			return all, nil
		case err != nil:
			return all, err
		case object.Malformed != nil:
			all = append(all, fmt.Sprintf("%d!%s", object.Line, object.Text))
		default:
			all = append(all, string(object.Text))
		}
	}
}

func TestObjects(t *testing.T) {
	const a, b = `{"a":{"n":1.0e0}}`, `{"b":"} \u00fc"}`
	const pretty = "{\n  \"a\": {\n    \"n\": 1.0e0\n  }\n}"
	const brokenPretty = "{\n  \"x\": oops,\n  \"list\": [\n    {\"inner\":1}\n  ]\n}"
	for text, want := range map[string][]string{
		a + "\r\n\n\uFEFF" + b:                   {a, b},
		a + b:                                    {a, b},
		"[" + a + "," + b + "]":                  {a, b},
		"[\n" + pretty + ",\n" + b + "\n]\n[]":   {a, b},
		b + "\n" + pretty + pretty:               {b, a, a},
		a + "\nbooting\n[INFO] ready\n7\n" + b:   {a, "2!booting", "3![INFO] ready", "4!7", b},
		`{"a":"cut` + "\n" + b:                   {`1!{"a":"cut`, b},
		`{"a":` + "\n" + a + "\n" + b:            {`1!{"a":`, a, b},
		a + "\n" + `{"a":[` + "\n" + b + "\n{":   {a, `2!{"a":[`, b, "4!{"},
		brokenPretty + "\n" + b:                  {"1!" + brokenPretty, b},
		"[" + a + ",null,12,[" + b + "]]":        {a, "1!null", "1!12", "1![" + b + "]"},
		"[" + a + `,{"a` + "\n[" + b + "]\n" + a: {a, `1!{"a`, b, a},
		"{\"a\":\"Z\xfcrich\"}\n" + b:            {"1!{\"a\":\"Z\xfcrich\"}", b},
	} {
		check.Equal(t, check.Must(objects(strings.NewReader(text))), want)
		check.Equal(t, check.Must(objects(iotest.OneByteReader(strings.NewReader(text)))), want)
	}
}

func TestLinesThatEachOpenAValueTakeLinearTime(t *testing.T) {
	text := strings.Repeat("{\"a\":[\n", 1000) + `"` + strings.Repeat("x", 1<<20) + "\n{}"
	got := check.Must(objects(strings.NewReader(text)))
	check.Equal(t, len(got) < 20, true)
	check.Equal(t, got[len(got)-1], "{}")
}

func TestObjectsThatCannotGoOn(t *testing.T) {
	got, err := objects(strings.NewReader(`[{},{}`))
	check.Equal(t, got, []string{"{}", "{}"})
	check.Error(t, err, "ends inside an array")
	got, err = objects(io.MultiReader(strings.NewReader("{}\n{\"a\""), iotest.ErrReader(io.ErrClosedPipe)))
	check.Equal(t, got, []string{"{}"})
	check.Equal(t, err, io.ErrClosedPipe)
}
