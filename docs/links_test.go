package docs_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

var (
	link        = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^\w -]`)
)

func anchorsOf(page []byte) (anchors []string) {
	for _, found := range heading.FindAllSubmatch(page, -1) {
		anchors = append(anchors, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(string(found[1])), ""), " ", "-"))
	}
	return anchors
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, page := range slices.Concat(check.Must(filepath.Glob("../*.md")), check.Must(filepath.Glob("../*/*.md"))) {
		for _, found := range link.FindAllStringSubmatch(string(check.Must(os.ReadFile(page))), -1) {
			path, anchor := page, found[2]
			if found[1] != "" {
				path = filepath.Join(filepath.Dir(page), found[1])
			}
			if _, err := os.Stat(path); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.Contains(anchorsOf(check.Must(os.ReadFile(path))), anchor) {
				t.Errorf("%s: %s has no heading %q", page, path, anchor)
			}
		}
	}
}

func TestTheArchitectureNamesEveryPackage(t *testing.T) {
	_, packages, _ := strings.Cut(string(check.Must(os.ReadFile("architecture.md"))), "## Packages")
	for _, file := range check.Must(filepath.Glob("../internal/*/*/*.go")) {
		folder := filepath.Dir(file)
		layer, name := filepath.Base(filepath.Dir(folder)), filepath.Base(folder)
		if layer != "testkit" && !regexp.MustCompile("`"+layer+"`.*`"+name+"`").MatchString(packages) {
			t.Errorf("architecture.md lacks %s/%s", layer, name)
		}
	}
}
