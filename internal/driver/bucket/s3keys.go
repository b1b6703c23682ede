package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/minio/minio-go/v7/pkg/credentials"
	"golang.org/x/sync/semaphore"
	"gopkg.in/ini.v1"

	"github.com/logplayer/logplayer/internal/base/problem"
)

// keys holds credentials that are fetched before each call, under that call's context. The S3 client only gets the
// latest result, because a fetch of its own could not be cancelled.
type keys struct {
	fetch  func(context.Context) (credentials.Value, error)
	latest atomic.Pointer[credentials.Value]
}

func (k *keys) refresh(ctx context.Context) error {
	value, err := k.fetch(ctx)
	if err != nil {
		return errors.New(err.Error()) // not wrapped, so that a missing credentials file does not look like a missing object
	}
	k.latest.Store(&value)
	return nil
}

func (k *keys) IsExpired() bool                      { return true }
func (k *keys) Retrieve() (credentials.Value, error) { return *k.latest.Load(), nil }

func (k *keys) RetrieveWithCredContext(*credentials.CredContext) (credentials.Value, error) {
	return k.Retrieve()
}

// staticKeys come from the environment, or else from the shared credentials file. That file is read for each call,
// because tools renew the keys in it.
func staticKeys() (*keys, error) {
	value := credentials.Value{
		AccessKeyID: os.Getenv("AWS_ACCESS_KEY_ID"), SecretAccessKey: os.Getenv("AWS_SECRET_ACCESS_KEY"),
		SessionToken: os.Getenv("AWS_SESSION_TOKEN"), SignerType: credentials.SignatureV4,
	}
	if (value.AccessKeyID == "") != (value.SecretAccessKey == "") {
		return nil, problem.Errorf("only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set").Fix("Set both")
	}
	k := &keys{fetch: func(context.Context) (credentials.Value, error) {
		if value.AccessKeyID != "" {
			return value, nil
		}
		shared, err := sharedKeys()
		if err != nil {
			err = problem.Errorf("there are no keys for S3 (%w)", err).
				Fix("Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, " +
					"or add credentials=role to the URL to use the role of this machine or container")
		}
		return shared, err
	}}
	return k, k.refresh(context.Background())
}

// sharedKeys reads only keys from the shared credentials file. The library's reader would also run programs and
// sign in.
func sharedKeys() (credentials.Value, error) {
	path := os.Getenv("AWS_SHARED_CREDENTIALS_FILE")
	if path == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return credentials.Value{}, err
		}
		path = filepath.Join(home, ".aws", "credentials")
	}
	text, err := os.ReadFile(path)
	if err != nil && os.Getenv("AWS_SHARED_CREDENTIALS_FILE") != "" {
		// The variable may hold the keys themselves by mistake, so its value is not shown.
		return credentials.Value{}, fmt.Errorf("cannot read the file that AWS_SHARED_CREDENTIALS_FILE names: %w", errors.Unwrap(err))
	}
	if err != nil {
		return credentials.Value{}, err
	}
	file, err := ini.LoadSources(ini.LoadOptions{SpaceBeforeInlineComment: true}, text)
	if err != nil { // the error is not shown, because it quotes a line that may hold a secret
		return credentials.Value{}, fmt.Errorf("%s has a line that is neither [PROFILE] nor NAME = VALUE", path)
	}
	profile := file.Section(cmp.Or(os.Getenv("AWS_PROFILE"), "default"))
	value := credentials.Value{
		AccessKeyID: profile.Key("aws_access_key_id").Value(), SecretAccessKey: profile.Key("aws_secret_access_key").Value(),
		SessionToken: profile.Key("aws_session_token").Value(), SignerType: credentials.SignatureV4,
	}
	if value.AccessKeyID == "" || value.SecretAccessKey == "" {
		return credentials.Value{}, fmt.Errorf("the profile %q in %s lacks aws_access_key_id or aws_secret_access_key", profile.Name(), path)
	}
	return value, nil
}

// roleKeys come from a web identity, or else the container's role, or else the instance's. They are renewed before
// they expire.
func roleKeys(transport *http.Transport) *keys {
	var source credentials.IAM
	if os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "" {
		source.Endpoint = cmp.Or(os.Getenv("AWS_ENDPOINT_URL_STS"), os.Getenv("AWS_ENDPOINT_URL"))
	} else {
		transport.Proxy = nil // the container and instance endpoints answer only direct requests
		if os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")+os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI") == "" {
			source.Endpoint = os.Getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT")
		}
	}
	transport.DisableKeepAlives = true
	cached, turn := credentials.New(&source), semaphore.NewWeighted(1)
	return &keys{fetch: func(ctx context.Context) (credentials.Value, error) {
		if err := turn.Acquire(ctx, 1); err != nil {
			return credentials.Value{}, err
		}
		defer turn.Release(1)
		value, err := cached.GetWithContext(&credentials.CredContext{Client: &http.Client{Transport: transport}, Context: ctx})
		if err != nil {
			err = problem.Errorf("no role gave keys: %w", err).
				Fix("Give this machine or container a role, or take credentials=role out of the URL")
		}
		return value, err
	}}
}
