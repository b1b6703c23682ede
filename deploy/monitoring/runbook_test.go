package monitoring_test

import (
	"regexp"
	"strings"
	"testing"
)

func TestEveryAlertPointsIntoTheRunbook(t *testing.T) {
	sections := map[string]bool{}
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(read("../../docs/runbook.md"), -1) {
		anchor := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		sections["docs/runbook.md#"+strings.ReplaceAll(anchor, " ", "-")] = true
	}
	for _, r := range alerts(t) {
		if url := r.Annotations["runbook_url"]; !sections[url] {
			t.Errorf("%s points to %q, which is no section of the runbook", r.Alert, url)
		}
	}
}
