package jsonl_test

import (
	"io"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestAnEndlessObjectIsRefused(t *testing.T) {
	_, err := objects(io.MultiReader(strings.NewReader(`{"a":"`), endless{}))
	check.Error(t, err, "limit is 16 MiB")
}
