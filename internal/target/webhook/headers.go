package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"golang.org/x/net/http/httpguts"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/version"
	"github.com/logplayer/logplayer/internal/connector/keys"
	"github.com/logplayer/logplayer/internal/net/secure"
)

// The headers of the Standard Webhooks scheme.
const (
	idHeader        = "Webhook-Id"
	timeHeader      = "Webhook-Timestamp"
	signatureHeader = "Webhook-Signature"
)

// minKeyBytes is the least that the scheme allows.
const minKeyBytes = 24

// ownHeaders are those that describe the request or its connection, which a config cannot set.
var ownHeaders = []string{
	idHeader, timeHeader, signatureHeader, "Content-Type", "Content-Length", "Content-Encoding", "Transfer-Encoding",
	"Host", "Connection", "Keep-Alive", "Upgrade", "Te", "Trailer", "Expect",
}

var errHeaderValue = errors.New("a header's value cannot have a line break or another control character")

// A header is one item of `headers`. It has either a value or a secret.
type header struct {
	name, value string
	secret      secure.Secret
}

func parseHeaders(n *yaml.Node, folder keys.Folder) (headers []header, _ error) {
	if n.Kind != yaml.MappingNode {
		return nil, errors.New("expected `Name: value` pairs, in which a value may be {file: PATH} or {env: VARIABLE}")
	}
	known := keys.Map{}
	for pair := range slices.Chunk(n.Content, 2) {
		h := header{name: http.CanonicalHeaderKey(pair[0].Value)}
		switch {
		case !httpguts.ValidHeaderFieldName(h.name): // it is not shown, since it may have run into its value
			return nil, errors.New("a header's name is one word, which a colon and a space follow")
		case slices.Contains(ownHeaders, h.name):
			return nil, fmt.Errorf("%s is LogPlayer's to set", h.name)
		}
		known[pair[0].Value] = func(value *yaml.Node) error {
			parse := keys.Word(&h.value)
			if value.Kind == yaml.MappingNode {
				parse = folder.Secret(&h.secret)
			}
			switch err := parse(value); {
			case err != nil:
				return err
			case !httpguts.ValidHeaderFieldValue(h.value):
				return errHeaderValue
			case slices.ContainsFunc(headers, func(other header) bool { return other.name == h.name }):
				return errors.New("it is given twice")
			}
			headers = append(headers, h)
			return nil
		}
	}
	err := keys.Mapping(n, known)
	return headers, err
}

// requestHeaders returns the headers for one try at sending a body. It reads the secrets, so that they rotate with no reload.
func (t *target) requestHeaders(body []byte, now time.Time) (http.Header, error) {
	// A receiver may drop a request whose id it has seen. A later try can have more events, so the id is that of the content.
	digest := sha256.Sum256(body)
	id, seconds := fmt.Sprintf("msg_%x", digest[:16]), strconv.FormatInt(now.Unix(), 10)
	all := http.Header{"Content-Type": {"application/json"}, "User-Agent": {"LogPlayer/" + version.String()}, idHeader: {id}, timeHeader: {seconds}}
	if t.login != nil {
		password, _ := t.login.Password()
		(&http.Request{Header: all}).SetBasicAuth(t.login.Username(), password)
	}
	for _, h := range t.headers {
		value, err := h.read()
		if err != nil {
			return nil, fmt.Errorf("the header %s: %w", h.name, err)
		}
		all.Set(h.name, value)
	}
	var signatures []string
	for i, secret := range t.secrets {
		key, err := readKey(secret)
		if err != nil {
			return nil, fmt.Errorf("secret %d: %w", i+1, err)
		}
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(id + "." + seconds + "."))
		mac.Write(body)
		signatures = append(signatures, "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
	if signatures != nil {
		all.Set(signatureHeader, strings.Join(signatures, " "))
	}
	return all, nil
}

func (h header) read() (string, error) {
	if h.secret == (secure.Secret{}) {
		return h.value, nil
	}
	value, err := h.secret.ReadPassword()
	if err == nil && !httpguts.ValidHeaderFieldValue(value) {
		return "", errHeaderValue
	}
	return value, err
}

// readKey decodes a secret as the scheme's libraries do.
func readKey(secret secure.Secret) ([]byte, error) {
	text, err := secret.ReadPassword()
	if err != nil {
		return nil, err
	}
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(text, "whsec_"))
	if err != nil || len(key) < minKeyBytes {
		return nil, problem.Errorf("it is not whsec_ and at least %d bytes in base64", minKeyBytes).Fix("To make one: echo whsec_$(openssl rand -base64 32)")
	}
	return key, nil
}
