package bucket

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
	"golang.org/x/sync/semaphore"

	"github.com/logplayer/logplayer/internal/base/problem"
)

const (
	// A request is tried only a few times, since the caller tries again too.
	s3Tries       = 3
	s3IdleTimeout = 20 * time.Second
	// Delta's readers ignore a name with this prefix.
	probePrefix = ".logplayer-probe-"
)

type s3 struct {
	S3URL
	client minio.Core
	keys   *keys

	// checking guards checked, which is set once the server has refused to overwrite an object.
	checking *semaphore.Weighted
	checked  bool
}

// Open makes no network call. The connections of the Bucket close by themselves once idle.
func (u S3URL) Open() (Bucket, error) { return u.open(s3IdleTimeout) }

func (u S3URL) open(timeout time.Duration) (Bucket, error) {
	server, err := u.server()
	if err != nil {
		return nil, err
	}
	s := &s3{S3URL: u, checking: semaphore.NewWeighted(1)}
	if u.role {
		s.keys = roleKeys(newTransport(timeout))
	} else {
		s.keys, err = staticKeys()
		if err != nil {
			return nil, err
		}
	}
	region := cmp.Or(u.region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"))
	if region == "" && !s3utils.IsAmazonEndpoint(*server) { // with Amazon, the client looks the region up
		region = "us-east-1"
	}
	s.client.Client, err = minio.New(server.Host, &minio.Options{
		Creds: credentials.New(s.keys), Secure: server.Scheme == "https", Region: region,
		Transport: newTransport(timeout), MaxRetries: s3Tries,
	})
	if err != nil {
		return nil, fmt.Errorf("the endpoint %s: %w", server, err)
	}
	return s, nil
}

func (s *s3) key(name string) string { return strings.TrimPrefix(s.prefix+"/"+name, "/") }

// call refreshes the credentials, runs the requests for one name, and turns a failure into a helpful error.
func (s *s3) call(ctx context.Context, op, name string, requests func(key string) error) error {
	err := s.keys.refresh(ctx)
	if err == nil {
		err = requests(s.key(name))
	}
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: "s3://" + s.bucket + "/" + s.key(name), Err: cmp.Or(context.Cause(ctx), s.explain(err))}
}

func (s *s3) explain(err error) error {
	answer, ok := errors.AsType[minio.ErrorResponse](err)
	server := s.client.EndpointURL()
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("%s has stopped answering: %w", server, err)
	case !ok:
		return err
	case answer.Code == minio.NoSuchKey:
		return fs.ErrNotExist
	case answer.StatusCode == http.StatusPreconditionFailed:
		return fs.ErrExist
	case answer.Code == minio.NoSuchBucket:
		return problem.Errorf("%s has no bucket %q", server, s.bucket).Fix("Create it, or correct the URL")
	}
	reply := fmt.Sprintf("%s answers %d %q", server, answer.StatusCode, answer.Code+": "+answer.Message)
	switch {
	case answer.StatusCode == http.StatusForbidden:
		return problem.Errorf("access is denied: %s", reply).
			Fix("Check the keys, and that they may list the bucket and get, put and delete its objects")
	case answer.Region != "" && (answer.StatusCode == http.StatusMovedPermanently || answer.Code == minio.AuthorizationHeaderMalformed):
		return problem.Errorf("%s", reply).Fix("Set the URL's region to %q", answer.Region)
	}
	return errors.New(reply)
}

func (s *s3) Get(ctx context.Context, name string) ([]byte, error) {
	return s.get(ctx, name, minio.GetObjectOptions{})
}

func (s *s3) GetRange(ctx context.Context, name string, offset, size int64) ([]byte, error) {
	var options minio.GetObjectOptions
	if size == 0 { // which a range cannot say
		return nil, nil
	}
	if err := options.SetRange(offset, offset+size-1); err != nil {
		return nil, err
	}
	data, err := s.get(ctx, name, options)
	if err == nil && int64(len(data)) != size {
		return nil, io.ErrUnexpectedEOF
	}
	return data, err
}

func (s *s3) get(ctx context.Context, name string, options minio.GetObjectOptions) (data []byte, err error) {
	err = s.call(ctx, "get", name, func(key string) error {
		body, _, _, err := s.client.GetObject(ctx, s.bucket, key, options)
		if err != nil {
			return err
		}
		defer body.Close()
		data, err = io.ReadAll(body)
		return err
	})
	if err != nil {
		return nil, err
	}
	return data, nil
}

func (s *s3) Stat(ctx context.Context, name string) (file File, err error) {
	err = s.call(ctx, "stat", name, func(key string) error {
		info, err := s.client.StatObject(ctx, s.bucket, key, minio.StatObjectOptions{})
		if minio.ToErrorResponse(err).StatusCode/100 == 4 {
			// The answer to HEAD has no body, so a missing bucket looks like a missing name.
			var body io.ReadCloser
			body, info, _, err = s.client.GetObject(ctx, s.bucket, key, minio.GetObjectOptions{})
			if err == nil {
				body.Close()
			}
		}
		if err == nil {
			file = fileOf(path.Base(name), info)
		}
		return err
	})
	return file, err
}

// fileOf truncates the time to whole seconds, so that a listing and a HEAD request give the same File.
func fileOf(name string, info minio.ObjectInfo) File {
	return File{Name: name, Size: info.Size, Modified: info.LastModified.UTC().Truncate(time.Second), tag: info.ETag}
}

func (s *s3) List(ctx context.Context, folder, prefix, after string) (files []File, err error) {
	if folder != "" {
		folder += "/"
	}
	err = s.call(ctx, "list", folder, func(key string) error {
		options := minio.ListObjectsOptions{Prefix: key + prefix, FetchOwner: new(false)}
		if after != "" {
			options.StartAfter = key + after
		}
		for info := range s.client.ListObjectsIter(ctx, s.bucket, options) {
			if info.Err != nil {
				return info.Err
			}
			if name := strings.TrimPrefix(info.Key, key); name > after && !strings.Contains(name, "/") {
				files = append(files, fileOf(name, info))
			}
		}
		return ctx.Err() // a cancelled context ends the listing without an error
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(files, func(a, b File) int { return strings.Compare(a.Name, b.Name) })
	return files, nil
}

func (s *s3) Create(ctx context.Context, name string, data []byte) error {
	if err := s.checkConditionalWrites(ctx, path.Dir(name)); err != nil {
		return err
	}
	return s.create(ctx, name, data)
}

// checkConditionalWrites verifies once that the server honors If-None-Match. A server that does not would let one
// commit overwrite another, and tell both writers that they had won.
func (s *s3) checkConditionalWrites(ctx context.Context, folder string) error {
	if s.checking.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer s.checking.Release(1)
	if s.checked {
		return nil
	}
	probe := path.Join(folder, probePrefix+rand.Text())
	if err := s.create(ctx, probe, []byte("first")); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	err := s.create(ctx, probe, []byte("second"))
	_ = s.Delete(ctx, probe) // RemoveTempFiles tries again, and reports a failure
	if err == nil {
		return problem.Errorf("%s overwrote an object despite If-None-Match, so it could lose commits", s.client.EndpointURL()).
			Fix("Use a server that has conditional writes, or a newer version of this one")
	}
	s.checked = errors.Is(err, fs.ErrExist)
	if s.checked {
		return nil
	}
	return err
}

func (s *s3) create(ctx context.Context, name string, data []byte) error {
	var ifAbsent minio.PutObjectOptions
	ifAbsent.SetMatchETagExcept("*")
	waits := backoff.WithMaxRetries(backoff.NewExponentialBackOff(backoff.WithInitialInterval(50*time.Millisecond)), s3Tries)
	return s.call(ctx, "create", name, func(key string) error {
		return backoff.Retry(func() error {
			err := s.put(ctx, key, data, ifAbsent)
			if minio.ToErrorResponse(err).StatusCode == http.StatusConflict { // a concurrent write is under way, and may still fail
				return err
			}
			return backoff.Permanent(err)
		}, backoff.WithContext(waits, ctx))
	})
}

func (s *s3) Replace(ctx context.Context, name string, data []byte) error {
	return s.call(ctx, "replace", name, func(key string) error { return s.put(ctx, key, data, minio.PutObjectOptions{}) })
}

// put uses one request for any size, so that a writer that dies leaves no multipart upload behind. A bucket with
// Object Lock requires a checksum as well as the signed hash, and every server knows Content-MD5.
func (s *s3) put(ctx context.Context, key string, data []byte, options minio.PutObjectOptions) error {
	signed, checksum := sha256.Sum256(data), md5.Sum(data)
	options.DisableContentSha256 = true // sign the whole body, since not every server accepts signed chunks
	_, err := s.client.PutObject(ctx, s.bucket, key, bytes.NewReader(data), int64(len(data)),
		base64.StdEncoding.EncodeToString(checksum[:]), hex.EncodeToString(signed[:]), options)
	return err
}

func (s *s3) Delete(ctx context.Context, name string) error {
	return ignoreMissing(s.call(ctx, "delete", name, func(key string) error {
		return s.client.RemoveObject(ctx, s.bucket, key, minio.RemoveObjectOptions{})
	}))
}

// Sync has nothing to do: S3 shows an object only once it is durable.
func (s *s3) Sync(context.Context, string) error { return nil }

func (s *s3) RemoveTempFiles(ctx context.Context, folder string) error {
	return deleteOld(ctx, s, folder, probePrefix)
}
