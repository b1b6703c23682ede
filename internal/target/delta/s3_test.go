//go:build conda

package delta

import (
	"os/exec"
	"testing"

	"github.com/logplayer/logplayer/internal/driver/bucket"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/s3test"
)

func TestOnS3(t *testing.T) {
	server := s3test.Start(t)
	server.Setenv(t)
	passesTheKit(t, check.Must(check.Must(bucket.ParseS3("s3://"+server.Bucket+"/kit?endpoint="+server.Endpoint)).Open()))

	t.Setenv("LAKE_BUCKET", server.Bucket)
	pytest := exec.Command("../../../.tools/venv/bin/pytest", "--quiet", "-m", "s3", "../../../e2e/delta")
	if output, err := pytest.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
}
