package bucket

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/logplayer/logplayer/internal/base/problem"
)

// An S3URL is a folder in a bucket of S3, and the way to reach it. It holds no secret.
type S3URL struct {
	bucket string
	prefix string // has no "/" at either end
	// endpoint and region are empty if they are left to the environment.
	endpoint, region string
	role             bool
}

const s3Form = "s3://BUCKET/PREFIX?endpoint=URL&region=REGION&credentials=role"

var regionName = regexp.MustCompile(`^[\w.-]+$`)

// ParseS3 reads s3://BUCKET/PREFIX?endpoint=URL&region=REGION&credentials=role, of which only the
// bucket is required. Its errors quote none of the text, since a malformed one may have a secret anywhere.
func ParseS3(text string) (S3URL, error) {
	parsed, err := url.Parse(text)
	rest, isS3 := strings.CutPrefix(text, "s3://")
	authority, _, _ := strings.Cut(strings.ReplaceAll(rest, "?", "/"), "/")
	switch {
	case !isS3 || authority == "":
		return S3URL{}, errors.New("the URL names no bucket: expected " + s3Form)
	case strings.ContainsAny(authority, ":@"):
		return S3URL{}, problem.Errorf("the URL has a user, a password or a port where the bucket belongs").
			Fix("Put keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and a server in ?endpoint=URL")
	case err != nil || strings.Contains(text, "#"):
		return S3URL{}, problem.Errorf("the URL has a character that needs an escape").Fix("Write %% as %%25, # as %%23 and ? as %%3F")
	}
	u := S3URL{bucket: parsed.Host, prefix: strings.Trim(parsed.Path, "/")}
	if err := s3utils.CheckValidBucketName(u.bucket); err != nil {
		return S3URL{}, fmt.Errorf("the URL's first part cannot name a bucket: %w", err)
	}
	if u.prefix == "." || !fs.ValidPath(cmp.Or(u.prefix, ".")) || strings.ContainsFunc(u.prefix, unicode.IsControl) {
		return S3URL{}, errors.New(`the prefix is malformed: expected UTF-8 with no control character, and no part that is empty, "." or ".."`)
	}
	if err := u.setParameters(parsed.RawQuery); err != nil {
		return S3URL{}, err
	}
	return u, nil
}

func (u *S3URL) setParameters(query string) error {
	parameters, err := url.ParseQuery(query)
	if err != nil {
		return errors.New("the URL's parameters cannot be read: expected " + s3Form)
	}
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		switch value := parameters.Get(name); name {
		case "endpoint":
			u.endpoint, err = normalizeEndpoint("the endpoint", value)
			if err != nil {
				return err
			}
		case "region":
			u.region = value
			if !regionName.MatchString(value) {
				return errors.New("the region is malformed: expected a name such as eu-west-1")
			}
		case "credentials":
			u.role = value == "role"
			if !u.role {
				return problem.Errorf("the parameter credentials can only be role").
					Fix("Put keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
			}
		default:
			return problem.Errorf("the URL has an unknown parameter").Fix("Choose from: endpoint, region, credentials")
		}
		if len(parameters[name]) > 1 {
			return problem.Errorf("the URL has the parameter %q more than once", name).Fix("Keep one")
		}
	}
	return nil
}

// normalizeEndpoint returns the canonical form of a server's URL.
func normalizeEndpoint(what, text string) (string, error) {
	if strings.Contains(text, "@") {
		return "", problem.Errorf("%s has a user or a password", what).Fix("Put keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	u, err := url.Parse(strings.ToLower(strings.TrimSuffix(text, "/")))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.String() != u.Scheme+"://"+u.Host {
		return "", fmt.Errorf("%s is not a server's URL: expected http://HOST[:PORT] or https://HOST[:PORT], with no path", what)
	}
	return strings.TrimSuffix(u.String(), map[string]string{"http": ":80", "https": ":443"}[u.Scheme]), nil
}

// String returns text that ParseS3 reads as the same value.
func (u S3URL) String() string {
	var query []string
	if u.endpoint != "" {
		query = append(query, "endpoint="+u.endpoint)
	}
	if u.region != "" {
		query = append(query, "region="+u.region)
	}
	if u.role {
		query = append(query, "credentials=role")
	}
	return (&url.URL{Scheme: "s3", Host: u.bucket, Path: u.prefix, RawQuery: strings.Join(query, "&")}).String()
}

// Place identifies where the objects are. It is the same for URLs that clearly refer to the same objects.
func (u S3URL) Place() string {
	return "s3://" + u.host() + "/" + u.bucket + "/" + u.prefix
}

// host is empty for Amazon, where a bucket's name means the same at every endpoint.
func (u S3URL) host() string {
	server, err := u.server()
	if err != nil || s3utils.IsAmazonEndpoint(*server) {
		return ""
	}
	return server.Host
}

// server is the URL's endpoint, or else the environment's, or else Amazon's.
func (u S3URL) server() (*url.URL, error) {
	for _, name := range []string{"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"} {
		if text := os.Getenv(name); text != "" && u.endpoint == "" {
			endpoint, err := normalizeEndpoint(name, text)
			if err != nil {
				return nil, err
			}
			return url.Parse(endpoint)
		}
	}
	return url.Parse(cmp.Or(u.endpoint, "https://s3.amazonaws.com"))
}

// Prefix returns the folder in the bucket.
func (u S3URL) Prefix() string { return u.prefix }

// WithPrefix returns the URL of another folder in the same bucket.
func (u S3URL) WithPrefix(prefix string) S3URL {
	u.prefix = strings.Trim(prefix, "/")
	return u
}
