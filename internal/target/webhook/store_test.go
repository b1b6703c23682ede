package webhook

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/connector/keys"
	"github.com/logplayer/logplayer/internal/deliver/apply"
	"github.com/logplayer/logplayer/internal/row/jsonl"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/webhooktest"
	"github.com/logplayer/logplayer/span"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const hidden = "/hooks/sesame?key=sesame"

func parse(url, more string) (*target, error) {
	parsed, known, err := Connector(url, ".")
	if err != nil {
		return nil, err
	}
	if err := keys.Mapping(check.Must(keys.Document(strings.NewReader(more))), known); err != nil {
		return nil, err
	}
	return parsed.(*target), parsed.(*target).Validate()
}

type memoryKeeper struct{ progress connector.TargetProgress }

func (k *memoryKeeper) Load() (connector.TargetProgress, error) { return k.progress, nil }

func (k *memoryKeeper) Save(from, to connector.TargetProgress) error {
	if k.progress != from {
		return connector.ErrMoved
	}
	k.progress = to
	return nil
}

type rig struct {
	*testing.T
	*webhooktest.Receiver
	store *store
}

func newRig(t *testing.T, more string) *rig {
	t.Parallel()
	r := &rig{T: t, Receiver: webhooktest.Start(t)}
	r.open(r.URL+hidden, fmt.Sprintf("secrets: [{file: %s}]\n%s", r.SecretFile, more))
	return r
}

// open starts a store afresh, with the progress of any earlier one.
func (r *rig) open(url, more string) {
	opened := check.Must(check.Must(parse(url, more)).Open(exam.Quiet))
	r.Cleanup(func() { check.OK(r, opened.Close()) })
	var keeper connector.ProgressKeeper = new(memoryKeeper)
	if r.store != nil {
		keeper = r.store.keeper
	}
	r.store, _ = connector.Ability[*store](opened)
	r.store.UseProgress(keeper)
}

// commit is one try of the player's.
func (r *rig) commit(s span.Span) (*connector.Rejection, error) {
	_, rejection, err := (&apply.Committer{Store: r.store}).Commit(r.Context(), []span.Span{s})
	if strings.Contains(fmt.Sprint(rejection, err), "sesame") {
		r.Fatalf("a secret shows in %v, %v", rejection, err)
	}
	return rejection, err
}

func (r *rig) mustCommit(s span.Span) {
	r.Helper()
	rejection, err := r.commit(s)
	check.OK(r, err)
	check.Equal(r, rejection, nil)
	check.Equal(r, check.Must(r.store.Position(r.Context(), "")), s.To())
}

// numbered returns entries of the given sizes, whose values count from 0.
func numbered(sizes ...int) (s span.Span, values []string) {
	var transactions []span.Transaction
	for _, size := range sizes {
		var mutations []span.Mutation
		for range size {
			values = append(values, strconv.Itoa(len(values)))
			mutations = append(mutations, span.Put("t", []byte(strings.Repeat("k", len(values)%50)), []byte(values[len(values)-1])))
		}
		var transaction span.Transaction
		if size > 0 {
			transaction = check.Must(span.NewTransaction(mutations...))
		}
		transactions = append(transactions, transaction)
	}
	return span.New(span.NewPosition(7, 0, 0, 0), 9, 0, transactions), values
}

func TestAnEventIsAnIDAndWhatReadPrints(t *testing.T) {
	s := span.New(span.NewPosition(0xab, 0, 4, 0), 0xcd, 0, []span.Transaction{check.Must(span.NewTransaction(
		span.Put("a\"b", []byte{0xff}, []byte("{\n\"n\": 18446744073709551615}")).InPartition(3),
		span.Put("t", nil, []byte("\x00")), span.Delete("t", []byte("k")), span.Add("t", []byte("k"), -2), span.Truncate("t"),
	))})
	var got []map[string]json.RawMessage
	var read struct{ Mutations []map[string]json.RawMessage }
	check.OK(t, json.Unmarshal(slices.Collect(batches(s, connector.TargetProgress{}, 9, 1<<20))[0].body, &got))
	check.OK(t, json.Unmarshal(jsonl.AppendEntry(nil, slices.Collect(s.Entries())[0]), &read))
	for i, m := range read.Mutations {
		m["id"] = fmt.Appendf(nil, `"00000000000000ab-00000000000000cd-5-%d"`, i)
	}
	check.Equal(t, got, read.Mutations)
}

func TestBatchesAreBoundedAndResumeAnywhere(t *testing.T) {
	valuesOf := func(all []batch) (values []string) {
		for _, b := range all {
			var events []webhooktest.Event
			if b.events > 0 {
				check.OK(t, json.Unmarshal(b.body, &events))
			}
			check.Equal(t, len(events), b.events)
			for _, e := range events {
				values = append(values, string(e.Value))
			}
		}
		return values
	}
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		sizes := make([]int, 8)
		for i := range sizes {
			sizes[i] = random.IntN(9)
		}
		s, values := numbered(sizes...)
		maxEvents, maxBytes := 1+random.IntN(12), 100+random.IntN(1000)
		all := slices.Collect(batches(s, connector.TargetProgress{Position: s.From()}, maxEvents, maxBytes))
		check.Equal(t, valuesOf(all), values)
		check.Equal(t, all[len(all)-1].progress, connector.TargetProgress{Position: s.To()})
		for _, b := range all {
			check.Equal(t, b.events <= maxEvents && (len(b.body) <= maxBytes || b.events == 1), true)
			check.Equal(t, b.progress.Partial.IsEmpty() || b.first == b.last, true) // only an entry that is alone is cut
		}
		cut := random.IntN(len(all))
		_, rest := s.Cut(all[cut].progress.Position.Index())
		check.Equal(t, valuesOf(slices.AppendSeq(all[:cut+1], batches(rest, all[cut].progress, 3, 1<<20))), values)
	}
}

func TestEitherSecretVerifiesAndHeadersRotate(t *testing.T) {
	r := newRig(t, "")
	token := filepath.Join(t.TempDir(), "token")
	check.OK(t, os.WriteFile(token, []byte("Bearer one\n"), 0o600))
	var seen []string
	r.Answer(func(q webhooktest.Request) int {
		user, password, _ := q.BasicAuth()
		seen = append(seen, strings.Join([]string{q.RequestURI, q.Header.Get("Content-Type"), q.Header.Get("X-Key"), q.Header.Get("X-Team"), user, password}, "|"))
		check.Must(0, os.WriteFile(token, []byte("Bearer two"), 0o600))
		return http.StatusOK
	})
	s, values := numbered(1, 1)
	head, _ := s.Cut(1)
	other := webhooktest.NewSecret(t)
	const config = "secrets: [{file: %s}, {file: %s}]\nheaders: {x-key: {file: %s}, X-Team: a b}"
	r.open(strings.Replace(r.URL, "//", "//me:p%40ss@", 1)+hidden, fmt.Sprintf(config, other, r.SecretFile, token))
	r.mustCommit(head)
	r.open(r.URL, fmt.Sprintf(config, r.SecretFile, other, token))
	r.mustCommit(s)
	check.Equal(t, r.Values(), values)
	check.Equal(t, seen, []string{hidden + "|application/json|Bearer one|a b|me|p@ss", "/|application/json|Bearer two|a b||"})
}

func TestTransientAnswersPass(t *testing.T) {
	r := newRig(t, "batch_events: 1")
	statuses := []int{408, 200, 425, 201, 429, 202, 500, 204, 503, 200, 0, 200}
	r.Answer(func(webhooktest.Request) (status int) { status, statuses = statuses[0], statuses[1:]; return status })
	s, values := numbered(6)
	r.mustCommit(s)
	check.Equal(t, r.Values(), values)
	check.Equal(t, r.Repeats(), 1)
}

func TestRetryAfterIsHonoured(t *testing.T) {
	r := newRig(t, "")
	var times []time.Time
	r.Answer(func(q webhooktest.Request) int {
		times = append(times, time.Now())
		q.Answer.Set("Retry-After", []string{"1", "600"}[len(times)-1])
		return http.StatusTooManyRequests
	})
	s, _ := numbered(1)
	for range 2 {
		_, err := r.commit(s)
		check.Error(t, err, "429 Too Many Requests", "left alone for 10m0s")
		check.Equal(t, problem.IsHalt(err), false)
	}
	check.Equal(t, r.Requests(), 2)
	check.Equal(t, times[1].Sub(times[0]) >= time.Second, true)
}

func TestRetryAfterForms(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	date := func(d time.Duration) string { return now.Add(d).Format(http.TimeFormat) }
	for header, want := range map[[2]string]time.Duration{
		{"7"}: 7 * time.Second, {"86400"}: time.Hour, {"99999999999999999999999"}: time.Hour, {"-1"}: 0, {"soon"}: 0, {""}: 0,
		{date(time.Minute)}: time.Minute, {date(-time.Minute)}: 0, {date(48 * time.Hour)}: time.Hour,
		{date(-time.Hour), date(-time.Hour - time.Minute)}: time.Minute,
	} {
		check.Equal(t, retryAfter(http.Header{"Retry-After": {header[0]}, "Date": {header[1]}}, now), want)
	}
}

func TestARejectionNamesItsEntryAndRepeatsNothingAccepted(t *testing.T) {
	r := newRig(t, "batch_events: 64")
	r.Answer(func(q webhooktest.Request) int {
		if slices.ContainsFunc(q.Events, func(e webhooktest.Event) bool { return string(e.Value) == "141" }) {
			return http.StatusUnprocessableEntity
		}
		return http.StatusOK
	})
	s, values := numbered(slices.Repeat([]int{2}, 500)...)
	for try := range 2 {
		before := r.Requests()
		rejection, err := r.commit(s)
		check.OK(t, err)
		check.Equal(t, rejection, &connector.Rejection{Index: 71, Reason: "the receiver answered 422 Unprocessable Entity"})
		check.Equal(t, r.Values(), values[:140])
		check.Equal(t, r.Requests()-before <= []int{12, 1}[try], true)
	}
	r.Answer(nil)
	r.mustCommit(s)
	check.Equal(t, r.Values(), values)
	check.Equal(t, r.Repeats(), 0)
}

func TestWhatIsNotTheEntrysFaultHaltsAndCannotBeSkipped(t *testing.T) {
	r, elsewhere := newRig(t, ""), webhooktest.Start(t)
	s, _ := numbered(0, 1, 1)
	for status, remedy := range map[int]string{301: "Redirects", 307: "Redirects", 401: "`secrets`", 403: "`headers`", 404: "`url`", 410: "no more", 415: "json"} {
		r.Answer(func(q webhooktest.Request) int { q.Answer.Set("Location", elsewhere.URL+hidden); return status })
		before := r.Requests()
		rejection, err := r.commit(s)
		check.Error(t, err, "entry 2", strconv.Itoa(status), remedy)
		check.Equal(t, problem.IsHalt(err) && rejection == nil && !strings.Contains(err.Error(), "skip"), true)
		check.Equal(t, r.Requests()-before, 1)
	}
	check.Equal(t, elsewhere.Requests(), 0)
}

func TestTooLargeSplitsDownToOneEvent(t *testing.T) {
	r := newRig(t, "")
	r.Answer(func(q webhooktest.Request) int { return map[bool]int{true: 413, false: 200}[q.Size > 2000] })
	s, values := numbered(3, 300, 3)
	r.mustCommit(s)
	large := check.Must(span.NewTransaction(span.Put("t", nil, []byte("0")), span.Put("t", nil, make([]byte, 3000))))
	rejection, err := r.commit(span.New(s.To(), 9, 0, []span.Transaction{large}))
	check.OK(t, err)
	check.Contains(t, fmt.Sprint(*rejection), "{4 ", "413", "single event")
	check.Equal(t, r.Values(), append(values, "0"))
	check.Equal(t, r.Repeats(), 0)
}

func TestALargeEntryGoesOnInTheMiddleAfterARestart(t *testing.T) {
	r := newRig(t, "batch_bytes: 1KiB")
	r.Answer(func(q webhooktest.Request) int {
		return map[bool]int{true: 403, false: 200}[len(q.Events[0].Value) > 1]
	})
	s, values := numbered(100)
	_, err := r.commit(s)
	check.Error(t, err, "403")
	check.Equal(t, len(r.Events()) >= 10 && check.Must(r.store.Position(t.Context(), "")).Index() == 0, true)
	r.Answer(nil)
	r.open(r.URL, "secrets: [{file: "+r.SecretFile+"}]")
	r.mustCommit(s)
	check.Equal(t, r.Values(), values)
	check.Equal(t, r.Repeats(), 0)
}

func TestFailuresShowNoSecret(t *testing.T) {
	for want, serve := range map[string]func(net.Conn){
		"no answer within 200ms": func(c net.Conn) { _, _ = io.Copy(io.Discard, c) },
		"not HTTP":               func(c net.Conn) { _, _ = io.Copy(c, c) },
	} {
		t.Run(want, func(t *testing.T) {
			r, listener := newRig(t, ""), check.Must(net.Listen("tcp", "127.0.0.1:0"))
			go func() {
				if conn, err := listener.Accept(); err == nil {
					serve(conn)
					conn.Close()
				}
			}()
			r.open("http://"+listener.Addr().String()+hidden, "timeout: 200ms")
			err := r.store.post(t.Context(), nil)
			check.Error(t, err, want)
			listener.Close()
			refused := r.store.post(t.Context(), nil)
			check.Error(t, refused, "connection refused")
			check.Equal(t, strings.Contains(fmt.Sprint(err, refused, r.store.target, r.store.target.Places()), "sesame"), false)
		})
	}
}

func TestTLSAndDoctor(t *testing.T) {
	r := &rig{T: t, Receiver: webhooktest.New(t)}
	r.EnableHTTP2 = true
	r.StartTLS()
	ca := filepath.Join(t.TempDir(), "ca.crt")
	check.OK(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.Certificate().Raw}), 0o600))
	good := fmt.Sprintf("tls: {ca: %s}\nsecrets: [{file: %s}]", ca, r.SecretFile)
	for config, want := range map[string][]string{
		good:                               {"[{ok ", "at least once"},
		"":                                 {"{warning  its requests are not signed", "{fault  cannot connect", "unknown authority"},
		"secrets: [{file: " + ca + "}]":    {"{fault  secret 1: it is not whsec_"},
		"headers: {A: {file: " + ca + "}}": {"{fault  the header A: a header's value cannot"},
	} {
		var found []exam.Finding
		check.Must(parse(r.URL+hidden, config)).Check(t.Context(), &connector.TargetExam{Report: exam.Report{Found: &found}})
		check.Contains(t, fmt.Sprint(found), want...)
	}
	r.open(r.URL+hidden, "")
	check.Error(t, r.store.post(t.Context(), nil), "unknown authority")
	check.Equal(t, r.Requests(), 0)
	r.open(r.URL+hidden, good)
	s, values := numbered(2)
	r.mustCommit(s)
	check.Equal(t, r.Values(), values)
}

// These only parse, and connect nowhere.
func TestConfig(t *testing.T) {
	for _, c := range [][3]string{
		{"https://example.com" + hidden, "", ""},
		{"http://example.com/changes", "", ""},
		{"http://localhost" + hidden, "", ""},
		{"http://example.com" + hidden, "insecure: true", ""},
		{"http://example.com" + hidden, "", "unencrypted"},
		{"http://me:sesame@example.com", "", "unencrypted"},
		{"http://example.com", "headers: {A: sesame}", "unencrypted"},
		{"http://example.com", "secrets: [{env: A}]", "unencrypted"},
		{"http://example.com", "tls: true", "does not fit"},
		{"https://example.com", "tls: false", "does not fit"},
		{"https://example.com/sesame%zz", "", "not a URL"},
		{"https://sesame:12/3@example.com", "", "not a URL"},
		{"https:///sesame", "", "not a URL"},
		{"https://example.com/a#sesame", "", "never sent"},
		{"https://example.com", "secrets: [whsec_sesame]", "does not belong in the config"},
		{"https://example.com", "headers: {Authorization:Bearer sesame}", "one word"},
		{"https://example.com", `headers: {A: "sesame\r\nB: c"}`, "line break"},
		{"https://example.com", "headers: {a: b, A: c}", "twice"},
		{"https://example.com", "headers: {webhook-id: a}", "LogPlayer's to set"},
		{"https://example.com", "timeout: 1h", "up to 25s"},
		{"https://example.com", "batch_bytes: 1GiB", "limit of 64 MiB"},
	} {
		_, err := parse(c[0], c[1])
		if (err == nil) != (c[2] == "") || !strings.Contains(fmt.Sprint(err), c[2]) || strings.Contains(fmt.Sprint(err), "sesame") {
			t.Errorf("%q: %v", c, err)
		}
	}
}

// The log files a webhook's progress under its place, so that must never change.
func TestThePlaceOfAURL(t *testing.T) {
	check.Equal(t, check.Must(parse("https://me:secret@Example.com/changes?a=b", "")).Places(), []string{"webhook-3217f1c8aa9d34295985839934be0a06"})
}
