//go:build e2e

package e2e

import (
	"os"
	"regexp"
	"strings"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

// A block is a fenced one: the list of targets, or commands with some lines of their output.
type block struct{ language, text string }

var (
	heading = regexp.MustCompile(`(?m)^##+ (.*)\n`)
	fenced  = regexp.MustCompile("(?s)```(\\w+)\n(.*?)```")
)

func procedures() map[string][]block {
	page := string(check.Must(os.ReadFile("../docs/runbook.md")))
	all, bodies := map[string][]block{}, heading.Split(page, -1)[1:]
	for i, h := range heading.FindAllStringSubmatch(page, -1) {
		for _, m := range fenced.FindAllStringSubmatch(bodies[i], -1) {
			all[h[1]] = append(all[h[1]], block{m[1], m[2]})
		}
	}
	return all
}

// follow does what stands under a heading. Between its blocks it calls the functions, while there are any.
func (s *site) follow(heading string, between ...func()) {
	blocks := procedures()[heading]
	check.Equal(s.t, len(blocks) > 0, true)
	s.followed = append(s.followed, heading)
	for i, b := range blocks {
		if b.language == "yaml" {
			s.writeTargets(b.text)
			continue
		}
		for _, step := range strings.Split("\n"+b.text, "\n$ ")[1:] {
			command, shown, _ := strings.Cut(strings.TrimSpace(step), "\n")
			s.typeIn(command, shown)
		}
		if i < len(between) {
			between[i]()
		}
	}
}

// typeIn expects a failure if the page shows one, and each line that it shows, in order.
func (s *site) typeIn(command, shown string) {
	output, err := s.run(command)
	if (err != nil) != strings.HasPrefix(shown, "logplayer: ") {
		s.t.Fatalf("$ %s\n%s\nended with: %v", command, output, err)
	}
	output = strings.ReplaceAll(output, s.path(" --addr 127.0.0.1:7600"), "") // which the default address does without
	pattern := strings.NewReplacer("…", ".*", "\n", "\n(?:.*\n)*").Replace(regexp.QuoteMeta(s.path(shown)))
	if shown != "" && !regexp.MustCompile("(?m)^"+pattern+"$").MatchString(output) {
		s.t.Fatalf("$ %s\n%s\nbut the runbook shows:\n%s", command, output, shown)
	}
}
