package bucket

import (
	"strings"
	"testing"
)

func parse(t *testing.T, text string) S3URL {
	t.Helper()
	u, err := ParseS3(text)
	must(t, err)
	return u
}

func TestParseS3(t *testing.T) {
	for text, want := range map[string]S3URL{
		"s3://lake":                    {bucket: "lake"},
		"s3://lake/a/b/":               {bucket: "lake", prefix: "a/b"},
		"s3://lake/a b+c%25%23%3F/é@x": {bucket: "lake", prefix: "a b+c%#?/é@x"},
		"s3://lake?endpoint=HTTPS://Store.Example:443/":                   {bucket: "lake", endpoint: "https://store.example"},
		"s3://lake/t?credentials=role&region=r-1&endpoint=http://[::1]:9": {bucket: "lake", prefix: "t", endpoint: "http://[::1]:9", region: "r-1", role: true},
	} {
		if got := parse(t, text); got != want || parse(t, got.String()) != want {
			t.Errorf("%s is read as %#v and written as %s", text, got, got)
		}
	}
}

func TestParseS3RefusesAndTellsNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		"s3:///t":                                  "names no bucket",
		"http://lake/t":                            "names no bucket",
		"s3://key:SECRET@lake/t":                   "AWS_SECRET_ACCESS_KEY",
		"s3://key:SECRET/SECRET@lake/t":            "AWS_SECRET_ACCESS_KEY",
		"s3://store:9000/lake":                     "?endpoint=URL",
		"s3://l/t":                                 "cannot name a bucket",
		"s3://lake/100%?key=SECRET":                "%25",
		"s3://lake/a#b":                            "%23",
		"s3://lake/a/../b":                         "the prefix is",
		"s3://lake/a//b":                           "the prefix is",
		"s3://lake/%ff":                            "the prefix is",
		"s3://lake/a%0Ab":                          "the prefix is",
		"s3://lake?secret_key=SECRET":              "an unknown parameter",
		"s3://lake?SECRET":                         "an unknown parameter",
		"s3://lake?SECRET=&SECRET=":                "an unknown parameter",
		"s3://lake?region=r key=SECRET":            "the region is",
		"s3://key+SECRET/t":                        "cannot name a bucket",
		"s3://key/SECRET//SECRET@lake/t":           "the prefix is",
		"s3://lake?credentials=SECRET":             "can only be role",
		"s3://lake?region=a&region=b":              "more than once",
		"s3://lake?region=":                        "the region is",
		"s3://lake?region=a;key=SECRET":            "cannot be read",
		"s3://lake?endpoint=http://key:SECRET@s":   "has a user or a password",
		"s3://lake?endpoint=store:9000":            "expected http://HOST",
		"s3://lake?endpoint=http://store/lake":     "with no path",
		"s3://lake?endpoint=http://store?k=SECRET": "expected http://HOST",
	} {
		if _, err := ParseS3(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(strings.ReplaceAll(err.Error(), "_SECRET_", ""), "SECRET") {
			t.Errorf("%s: %v, want %q", text, err, want)
		}
	}
}

func TestSamePlace(t *testing.T) {
	for _, c := range []struct {
		a, b, environment string
		same              bool
	}{
		{"s3://lake/t", "s3://lake/t/?region=r&credentials=role", "", true},
		{"s3://lake/t", "s3://lake/t?endpoint=https://s3.eu-west-1.amazonaws.com", "", true},
		{"s3://lake/t", "s3://lake/t?endpoint=http://store:80", "http://STORE/", true},
		{"s3://lake/t", "s3://lake/t?endpoint=http://store", "", false},
		{"s3://lake/t", "s3://lake/t2", "", false},
		{"s3://lake/t", "s3://pond/t", "", false},
	} {
		setEnvironment(t, "AWS_ENDPOINT_URL", c.environment)
		if same := parse(t, c.a).Place() == parse(t, c.b).Place(); same != c.same {
			t.Errorf("%+v does not hold", c)
		}
	}
}

func TestKeysInPlaceOfTheirFileAreNotShown(t *testing.T) {
	setEnvironment(t, "AWS_SHARED_CREDENTIALS_FILE", "[default]\naws_secret_access_key = hunter2")
	_, err := parse(t, "s3://lake?endpoint=http://127.0.0.1:1").Open()
	if err == nil || strings.Contains(err.Error(), "hunter2") || !strings.Contains(err.Error(), "AWS_SHARED_CREDENTIALS_FILE") {
		t.Error(err)
	}
}
