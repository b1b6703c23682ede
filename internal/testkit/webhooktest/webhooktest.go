// Package webhooktest is a webhook's receiver on loopback. It checks each request with the Standard Webhooks library,
// and each event against any earlier one with the same id.
package webhooktest

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

// An Event is one element of a request's array.
type Event struct {
	ID, Table, Op, Key string
	Value              json.RawMessage
}

// A Request is one that had a valid signature.
type Request struct {
	*http.Request
	Events []Event
	Size   int
	// Answer has the headers of the response.
	Answer http.Header
}

// A Receiver accepts every request, until it is told otherwise.
type Receiver struct {
	*httptest.Server
	// SecretFile has the secret that requests must be signed with.
	SecretFile string

	t       testing.TB
	webhook *standardwebhooks.Webhook

	mu       sync.Mutex
	answer   func(Request) int
	requests int
	contents map[string]string // by the id of an event or a request
	accepted map[string]bool
	events   []Event
	repeats  int
}

// NewSecret returns the name of a file with a new secret.
func NewSecret(t testing.TB) string {
	path := filepath.Join(t.TempDir(), "secret")
	check.OK(t, os.WriteFile(path, []byte("whsec_"+base64.StdEncoding.EncodeToString([]byte(rand.Text()))+"\n"), 0o600))
	return path
}

// New returns a receiver whose server has yet to be started.
func New(t testing.TB) *Receiver {
	r := &Receiver{t: t, SecretFile: NewSecret(t), contents: map[string]string{}, accepted: map[string]bool{}}
	r.webhook = check.Must(standardwebhooks.NewWebhook(string(check.Must(os.ReadFile(r.SecretFile)))))
	r.Server = httptest.NewUnstartedServer(r)
	t.Cleanup(r.Close)
	return r
}

// Start returns a receiver that serves plain HTTP.
func Start(t testing.TB) *Receiver {
	r := New(t)
	r.Start()
	return r
}

// Answer sets the function that chooses each status. Its calls do not overlap. A status of 0 accepts the events,
// and drops the connection. With nil, all is accepted.
func (r *Receiver) Answer(answer func(Request) int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answer = answer
}

func (r *Receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return // the sender has died
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests++
	if r.webhook.Verify(body, request.Header) != nil {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	var events []Event
	if err := json.Unmarshal(body, &events); err != nil || len(events) == 0 || request.Method != http.MethodPost {
		r.t.Errorf("%s of %.200s: %v", request.Method, body, err)
	}
	r.checkID(request.Header.Get(standardwebhooks.HeaderWebhookID), string(body))
	for _, e := range events {
		r.checkID(e.ID, e.Table+" "+e.Op+" "+e.Key+" "+string(e.Value))
	}
	status := http.StatusNoContent
	if r.answer != nil {
		status = r.answer(Request{request, events, len(body), w.Header()})
	}
	for i := 0; status < 300 && i < len(events); i++ {
		if r.accepted[events[i].ID] {
			r.repeats++
		} else {
			r.accepted[events[i].ID], r.events = true, append(r.events, events[i])
		}
	}
	if status == 0 {
		panic(http.ErrAbortHandler)
	}
	w.WriteHeader(status)
	if status >= 300 {
		_, _ = io.WriteString(w, "cannot POST "+request.RequestURI) // as many servers do, whatever secret that has
	}
}

func (r *Receiver) checkID(id, content string) {
	if earlier, isKnown := r.contents[id]; id == "" || isKnown && earlier != content {
		r.t.Errorf("the id %q stands for both %.200s and %.200s", id, earlier, content)
	}
	r.contents[id] = content
}

// Events returns those that it has accepted, in the order of their first arrival.
func (r *Receiver) Events() []Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.events)
}

// Values returns the values of Events.
func (r *Receiver) Values() (values []string) {
	for _, e := range r.Events() {
		values = append(values, string(e.Value))
	}
	return values
}

// Repeats returns how many events it has accepted that it had already.
func (r *Receiver) Repeats() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.repeats
}

// Requests returns how many it has had, whatever their outcome.
func (r *Receiver) Requests() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.requests
}
