//go:build deploy

package deploy

import (
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

// This needs no Docker engine, and so does not make the image: it runs the Dockerfile's build line
// on what .dockerignore lets through.
func TestDockerfileBuildLine(t *testing.T) {
	dockerfile, source, image := strings.ReplaceAll(read("Dockerfile"), "\\\n", ""), t.TempDir(), t.TempDir()
	find := func(pattern, text string) string { return regexp.MustCompile(pattern).FindStringSubmatch(text)[1] }
	check.Equal(t, find(`golang:(\S+)`, dockerfile), find(`(?m)^go (\d+\.\d+)`, read("../go.mod")))

	ignored := strings.Fields(read("../.dockerignore"))
	for _, entry := range check.Must(os.ReadDir("..")) {
		if !slices.Contains(ignored, entry.Name()) {
			run(t, "cp", "-R", "../"+entry.Name(), source)
		}
	}
	line := replace(t, find(`RUN (.*go build.*)`, dockerfile), "/image/", image+"/")
	build := command([]string{"TARGETARCH=" + runtime.GOARCH, "VERSION=1.2.3"}, "sh", "-c", line)
	build.Dir = source
	succeed(t, build)

	entrypoint := image + find(`ENTRYPOINT \["(.*)"\]`, dockerfile)
	checkStatic(t, entrypoint, machines[runtime.GOARCH])
	check.Contains(t, run(t, entrypoint, "version"), "logplayer 1.2.3 ")

	// The manifests take the image's word for its user and its binary.
	user := find(`USER ([1-9]\d*):`, dockerfile)
	check.Contains(t, read("helm/logplayer/values.yaml"), "runAsUser: "+user)
	check.Contains(t, read("kubernetes/sidecar.yaml"), "runAsUser: "+user, "["+strings.TrimPrefix(entrypoint, image)+",")
}
