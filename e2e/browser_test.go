//go:build e2e

package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

type object = map[string]any

// A browser is one tab of Chromium, driven by the DevTools protocol over a pair of pipes.
type browser struct {
	t        *testing.T
	requests *os.File
	answers  *bufio.Reader
	session  string
	lastID   int
	// complaints are the page's exceptions, and what its Content-Security-Policy has stopped.
	complaints []string
}

func openBrowser(t *testing.T, url string) *browser {
	cmd := exec.Command("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--remote-debugging-pipe", "--user-data-dir="+t.TempDir())
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // it will not start as root otherwise
	}
	theirRequests, requests, err := os.Pipe()
	check.OK(t, err)
	answers, theirAnswers, err := os.Pipe()
	check.OK(t, err)
	cmd.ExtraFiles = []*os.File{theirRequests, theirAnswers}
	cmd.Stderr = new(strings.Builder) // so that Wait also waits for the children, which write to the folder
	check.OK(t, cmd.Start())
	theirRequests.Close()
	theirAnswers.Close()
	check.OK(t, answers.SetDeadline(time.Now().Add(5*time.Minute)))
	b := &browser{t: t, requests: requests, answers: bufio.NewReader(answers)}
	t.Cleanup(func() {
		requests.Close() // Chromium ends with its pipe
		if err := cmd.Wait(); err != nil {
			t.Log(err, cmd.Stderr)
		}
		answers.Close()
		check.Equal(t, b.complaints, nil)
	})

	tab := b.call("Target.createTarget", object{"url": "about:blank"})
	b.session = b.call("Target.attachToTarget", object{"targetId": tab["targetId"], "flatten": true})["sessionId"].(string)
	b.call("Runtime.enable", object{})
	b.call("Log.enable", object{})
	b.resize(1280, 800)
	b.call("Page.navigate", object{"url": url})
	return b
}

func (b *browser) call(method string, params object) object {
	b.t.Helper()
	b.lastID++
	request := object{"id": b.lastID, "method": method, "params": params}
	if b.session != "" {
		request["sessionId"] = b.session
	}
	_, err := b.requests.Write(append(check.Must(json.Marshal(request)), 0))
	check.OK(b.t, err)
	for {
		text, err := b.answers.ReadString(0)
		check.OK(b.t, err)
		var message struct {
			ID            int
			Method        string
			Params        struct{ Entry struct{ Source string } }
			Result, Error object
		}
		check.OK(b.t, json.Unmarshal([]byte(strings.TrimSuffix(text, "\x00")), &message))
		switch {
		case message.Method == "Runtime.exceptionThrown" || message.Params.Entry.Source == "security":
			b.complaints = append(b.complaints, text)
		case message.ID == b.lastID:
			check.Equal(b.t, message.Error, nil)
			return message.Result
		}
	}
}

// eval returns the value of a JavaScript expression.
func (b *browser) eval(expression string) any {
	b.t.Helper()
	result := b.call("Runtime.evaluate", object{"expression": expression, "returnByValue": true})
	check.Equal(b.t, result["exceptionDetails"], nil)
	return result["result"].(object)["value"]
}

// sees waits until an element is visible and has all the parts in its text.
func (b *browser) sees(selector string, parts ...string) {
	b.t.Helper()
	var text string
	defer func() {
		if b.t.Failed() {
			b.t.Logf("%s shows: %.2000s", selector, text)
		}
	}()
	check.Eventually(b.t, time.Minute, strings.Join(parts, ", "), func() bool {
		text, _ = b.eval(`[...document.querySelectorAll("` + selector + `")].find((e) => e.checkVisibility())?.innerText`).(string)
		for _, part := range parts {
			if !strings.Contains(text, part) {
				return false
			}
		}
		return true
	})
}

// waitFor waits until a JavaScript expression is true.
func (b *browser) waitFor(expression string) {
	b.t.Helper()
	check.Eventually(b.t, time.Minute, expression, func() bool { return b.eval(expression) == true })
}

// texts returns the text of each element that matches, as it would be copied.
func (b *browser) texts(selector string) (texts []string) {
	b.t.Helper()
	for _, text := range b.eval(`[...document.querySelectorAll("` + selector + `")].map((e) => e.innerText)`).([]any) {
		texts = append(texts, text.(string))
	}
	return texts
}

// style returns a computed property of the first element that matches and has the text.
func (b *browser) style(selector, text, property string) string {
	b.t.Helper()
	return b.eval(fmt.Sprintf(`getComputedStyle([...document.querySelectorAll(%q)].find((e) => e.textContent == %q)).%s`, selector, text, property)).(string)
}

// inView reports whether the first element that matches lies wholly in the window, with nothing over its middle.
func (b *browser) inView(selector string) bool {
	b.t.Helper()
	return b.eval(`((e) => {
		const r = e.getBoundingClientRect();
		return r.left >= 0 && r.top >= 0 && r.right <= innerWidth && r.bottom <= innerHeight &&
			e.contains(document.elementFromPoint(r.left + r.width / 2, r.top + r.height / 2));
	})(document.querySelector("`+selector+`"))`) == true
}

// fill types over what an input has.
func (b *browser) fill(selector, text string) {
	b.t.Helper()
	b.eval(`((e) => { e.focus(); e.select(); })(document.querySelector("` + selector + `"))`)
	b.call("Input.insertText", object{"text": text})
}

func (b *browser) resize(width, height int) {
	b.t.Helper()
	b.call("Emulation.setDeviceMetricsOverride", object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false})
}
