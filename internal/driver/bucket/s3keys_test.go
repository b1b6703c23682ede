package bucket

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// echo serves an S3 whose every object is the signature and the token of the request for it.
func echo(t *testing.T) string {
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
		fmt.Fprint(w, r.Header.Get("Authorization"), " token=", r.Header.Get("X-Amz-Security-Token"))
	})
}

func wantSigned(t *testing.T, b Bucket, words ...string) {
	t.Helper()
	signature, err := b.Get(t.Context(), "x")
	must(t, err)
	for _, word := range words {
		if !strings.Contains(string(signature), word) {
			t.Errorf("%s lacks %s", signature, word)
		}
	}
}

// roles gives keys as an instance, a container's agent and STS do, and counts its requests.
func roles(t *testing.T) (url string, requests *atomic.Int32) {
	requests = new(atomic.Int32)
	expiry := time.Now().Add(time.Hour).UTC().Format(time.RFC3339)
	const keys = `{"Code": "Success", "AccessKeyId": %q, "SecretAccessKey": "s", "Token": "t", "Expiration": %q}`
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		switch r.URL.Path {
		case "/latest/api/token", "/latest/meta-data/iam/security-credentials/":
			fmt.Fprint(w, "writer")
		case "/latest/meta-data/iam/security-credentials/writer":
			fmt.Fprintf(w, keys, "instance", expiry)
		case "/container":
			fmt.Fprintf(w, keys, "container", expiry)
		case "/expired":
			fmt.Fprintf(w, keys, fmt.Sprint("renewed", requests.Load()), "2020-01-01T00:00:00Z")
		default:
			fmt.Fprintf(w, `<AssumeRoleWithWebIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><AssumeRoleWithWebIdentityResult>
				<Credentials><AccessKeyId>%s</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken><Expiration>%s</Expiration></Credentials>
				</AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`, r.FormValue("WebIdentityToken"), expiry)
		}
	}), requests
}

func TestSettingsComeFromTheURLThenTheEnvironmentThenTheFile(t *testing.T) {
	other := serve(t, func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusBadRequest, "WrongServer") })
	setEnvironment(t, "AWS_ENDPOINT_URL", echo(t))
	share := func(text string) {
		must(t, os.WriteFile(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), []byte(text), 0o600))
	}
	share("[default]\naws_access_key_id = old\naws_secret_access_key = s\n")
	b := openS3(t, "s3://lake")
	wantSigned(t, b, "Credential=old/", "/us-east-1/")
	share("[default]\naws_access_key_id = new\naws_secret_access_key = s\n[work]\naws_access_key_id = work\naws_secret_access_key = s\naws_session_token = w==\n")
	wantSigned(t, b, "Credential=new/")

	t.Setenv("AWS_PROFILE", "work")
	t.Setenv("AWS_DEFAULT_REGION", "r1")
	wantSigned(t, openS3(t, "s3://lake"), "Credential=work/", "/r1/", "token=w==")

	t.Setenv("AWS_ACCESS_KEY_ID", "env")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "s")
	t.Setenv("AWS_SESSION_TOKEN", "e")
	t.Setenv("AWS_REGION", "r2")
	t.Setenv("AWS_ENDPOINT_URL", other)
	t.Setenv("AWS_ENDPOINT_URL_S3", echo(t))
	wantSigned(t, openS3(t, "s3://lake"), "Credential=env/", "/r2/", "token=e")

	t.Setenv("AWS_ENDPOINT_URL_S3", other)
	wantSigned(t, openS3(t, "s3://lake?region=r3&endpoint="+echo(t)), "/r3/")
}

func TestWithoutKeysOpenSaysWhatToSetAndAsksNoRole(t *testing.T) {
	role, requests := roles(t)
	for _, c := range []struct{ file, id, want string }{
		{"", "", "credentials=role"},
		{"", "half", "Set both"},
		{"[default]\ncredential_process = false x\n", "", "lacks aws_access_key_id"},
		{"[default]\nhunter2\n", "", "neither [PROFILE] nor NAME = VALUE"},
	} {
		setEnvironment(t, "AWS_ACCESS_KEY_ID", c.id, "AWS_EC2_METADATA_SERVICE_ENDPOINT", role, "AWS_CONTAINER_CREDENTIALS_FULL_URI", role+"/container")
		if c.file != "" {
			must(t, os.WriteFile(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), []byte(c.file), 0o600))
		}
		_, err := parse(t, "s3://lake?endpoint="+role).Open()
		if text := fmt.Sprint(err); !strings.Contains(text, c.want) || !strings.Contains(text, "AWS_SECRET_ACCESS_KEY") || strings.Contains(text, "hunter2") {
			t.Errorf("%+v: %v", c, err)
		}
	}
	if requests.Load() > 0 {
		t.Error("a request was made")
	}
}

// openRole points every source of a role at the mock, so that no mistake can reach a real one.
func openRole(t *testing.T, mock string, pairs ...string) Bucket {
	setEnvironment(t, append(pairs, "AWS_EC2_METADATA_SERVICE_ENDPOINT", mock, "AWS_ENDPOINT_URL_STS", mock)...)
	return openS3(t, "s3://lake?credentials=role&endpoint="+echo(t))
}

func TestRoles(t *testing.T) {
	role, requests := roles(t)
	token := filepath.Join(t.TempDir(), "token")
	must(t, os.WriteFile(token, []byte("web"), 0o600))
	for key, pairs := range map[string][]string{
		"instance":  nil,
		"container": {"AWS_CONTAINER_CREDENTIALS_FULL_URI", role + "/container"},
		"web":       {"AWS_WEB_IDENTITY_TOKEN_FILE", token, "AWS_ROLE_ARN", "arn:aws:iam::1:role/writer"},
	} {
		requests.Store(0)
		b := openRole(t, role, pairs...)
		if requests.Load() > 0 {
			t.Errorf("%s: Open made a request", key)
		}
		wantSigned(t, b, "Credential="+key+"/", "token=t")
		requests.Store(0)
		wantSigned(t, b, "Credential="+key+"/")
		if requests.Load() > 0 {
			t.Errorf("%s: keys that were still good were fetched again", key)
		}
	}
	b := openRole(t, role, "AWS_CONTAINER_CREDENTIALS_FULL_URI", role+"/expired")
	wantSigned(t, b, "Credential=renewed1/")
	wantSigned(t, b, "Credential=renewed2/")

	everyCallFails(t.Context(), t, openRole(t, role, "AWS_WEB_IDENTITY_TOKEN_FILE", token+".missing"), "no role gave keys", "token.missing")
}

func TestWaitingForARoleEndsWithTheContext(t *testing.T) {
	b := openRole(t, serve(t, hang))
	ctx, cancel := context.WithTimeoutCause(t.Context(), 50*time.Millisecond, errors.New("the caller left"))
	defer cancel()
	began := time.Now()
	everyCallFails(ctx, t, b, "the caller left")
	if took := time.Since(began); took > s3IdleTimeout/2 {
		t.Fatalf("the calls took %v", took)
	}
}
