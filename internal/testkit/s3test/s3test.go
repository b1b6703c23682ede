// Package s3test gives a test a real S3 server: SeaweedFS, which `make test-extra` installs.
package s3test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/logplayer/logplayer/internal/base/proc"
)

// A Server has one bucket, which is empty at first.
type Server struct {
	// Endpoint is http://127.0.0.1:PORT.
	Endpoint       string
	Region, Bucket string
	// The keys may read, write and list, but cannot make a bucket.
	AccessKey, SecretKey string
}

// SeaweedFS makes any bucket that an admin writes to, which S3 does not, so tests get other keys.
const identities = `{"identities": [
	{"name": "admin", "credentials": [{"accessKey": "admin", "secretKey": "admin-secret"}], "actions": ["Admin"]},
	{"name": "test", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Read", "Write", "List"]}
]}`

// Start runs the program $WEED, or else the weed on the PATH, until the test ends. It takes some 15 s,
// nearly all of it idle, so let tests share a server, each with a prefix of its own.
func Start(t testing.TB) *Server {
	t.Helper()
	s := &Server{Region: "us-east-1", Bucket: "lake", AccessKey: "test", SecretKey: "test-secret"}
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "s3.json"), fmt.Appendf(nil, identities, s.AccessKey, s.SecretKey), 0o600); err != nil {
		t.Fatal(err)
	}
	args := strings.Fields(`-logtostderr server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false
		-master.raftHashicorp -master.raftBootstrap -master.electionTimeout=200ms -master.heartbeatInterval=100ms
		-master.volumeSizeLimitMB=1024 -volume.max=32 -volume.minFreeSpace=0
		-filer -filer.localSocket=filer.sock -s3 -s3.localSocket=s3.sock -s3.config=s3.json -s3.iam=false -s3.port.iceberg=0`)
	ports := freePorts(t, 8)
	for i, part := range []string{"s3", "filer", "volume", "master"} {
		args = append(args, fmt.Sprintf("-%s.port=%d", part, ports[2*i]), fmt.Sprintf("-%s.port.grpc=%d", part, ports[2*i+1]))
		t.Cleanup(func() { os.Remove(fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", part, ports[2*i+1])) }) // no flag moves it
	}
	s.Endpoint = fmt.Sprint("http://127.0.0.1:", ports[0])

	var output strings.Builder
	weed := exec.Command(cmp.Or(os.Getenv("WEED"), "weed"), args...)
	weed.Dir, weed.Env, weed.Stderr, weed.SysProcAttr = dir, []string{"HOME=" + dir}, &output, proc.ChildAttributes()
	if err := weed.Start(); err != nil {
		t.Fatalf("%v. Run `make test-extra`, or set WEED to the full path of SeaweedFS's program", err)
	}
	running, exited := context.WithCancelCause(context.Background())
	go func() { exited(errors.Join(errors.New("it exited"), weed.Wait())) }()
	stop := func() {
		_ = weed.Process.Kill() // it may have exited
		<-running.Done()
	}
	t.Cleanup(stop)
	if err := s.makeBucket(running); err != nil {
		err = errors.Join(err, context.Cause(running))
		stop()
		t.Fatalf("SeaweedFS did not start: %v\n%s", err, &output)
	}
	return s
}

// makeBucket returns once the bucket has taken an object, for which every part of the server must be up.
func (s *Server) makeBucket(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	admin, err := minio.New(strings.TrimPrefix(s.Endpoint, "http://"), &minio.Options{
		Creds: credentials.NewStaticV4("admin", "admin-secret", ""), Region: s.Region, MaxRetries: 1,
		Transport: &http.Transport{DisableKeepAlives: true},
	})
	if err != nil {
		return err
	}
	var last error
	err = backoff.Retry(func() error {
		last = admin.MakeBucket(ctx, s.Bucket, minio.MakeBucketOptions{})
		if last == nil || minio.ToErrorResponse(last).StatusCode == http.StatusConflict {
			_, last = admin.PutObject(ctx, s.Bucket, "ready", strings.NewReader("ready"), 5, minio.PutObjectOptions{})
		}
		return last
	}, backoff.WithContext(backoff.NewConstantBackOff(20*time.Millisecond), ctx))
	if err != nil {
		return last
	}
	// SeaweedFS 4.18 holds back every write but the first until its master has been up for 15 s.
	if _, err := admin.PutObject(ctx, s.Bucket, "ready", strings.NewReader("again"), 5, minio.PutObjectOptions{}); err != nil {
		return err
	}
	return admin.RemoveObject(ctx, s.Bucket, "ready", minio.RemoveObjectOptions{})
}

// Env is what LogPlayer, and the deltalake package, need to reach the server and no other.
func (s *Server) Env() []string {
	return []string{
		"AWS_ACCESS_KEY_ID=" + s.AccessKey, "AWS_SECRET_ACCESS_KEY=" + s.SecretKey,
		"AWS_ENDPOINT_URL=" + s.Endpoint, "AWS_ENDPOINT_URL_S3=" + s.Endpoint, "AWS_REGION=" + s.Region,
		"AWS_ALLOW_HTTP=true", "AWS_EC2_METADATA_DISABLED=true",
	}
}

// Setenv puts Env into this process's environment until the test ends.
func (s *Server) Setenv(t testing.TB) {
	for _, pair := range s.Env() {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}

// freePorts returns ports that differ and were free just now.
func freePorts(t testing.TB, n int) (ports []int) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports
}
