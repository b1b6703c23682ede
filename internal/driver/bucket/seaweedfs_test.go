//go:build conda

package bucket

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/s3test"
)

func TestSeaweedFS(t *testing.T) {
	server := s3test.Start(t)
	server.Setenv(t)
	open := func(t *testing.T, bucket, place string) Bucket {
		return openS3(t, (&url.URL{Scheme: "s3", Host: bucket, Path: place, RawQuery: "endpoint=" + server.Endpoint}).String())
	}
	t.Run("no prefix", func(t *testing.T) { listing(t, open(t, server.Bucket, "")) })
	contract(t, func(t *testing.T, place string) Bucket { return open(t, server.Bucket, place) })

	t.Run("missing bucket", func(t *testing.T) {
		b := open(t, "absent", "table")
		everyCallFails(t.Context(), t, b) // to a write, SeaweedFS answers that these keys may not make it
		if _, err := b.Stat(t.Context(), "x"); !strings.Contains(fmt.Sprint(err), `has no bucket "absent"`) {
			t.Error(err)
		}
	})
	t.Run("wrong keys", func(t *testing.T) {
		t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
		everyCallFails(t.Context(), t, open(t, server.Bucket, "table"), "access is denied", "SignatureDoesNotMatch")
	})
}
