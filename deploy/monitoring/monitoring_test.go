// Package monitoring_test holds the alert rules and the dashboard to the daemon and the runbook.
package monitoring_test

import (
	"os"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

func read(path string) string { return string(check.Must(os.ReadFile(path))) }

type rule struct {
	Alert, Expr string
	Annotations map[string]string
}

func alerts(t *testing.T) []rule {
	var file struct{ Groups []struct{ Rules []rule } }
	check.OK(t, yaml.Unmarshal([]byte(read("alerts.yaml")), &file))
	check.Equal(t, len(file.Groups), 1)
	return file.Groups[0].Rules
}

func TestEveryAlertIsDocumentedAndTestedBothWays(t *testing.T) {
	var file struct {
		Tests []struct {
			Cases []struct {
				Alertname string
				Expected  []any `yaml:"exp_alerts"`
			} `yaml:"alert_rule_test"`
		}
	}
	check.OK(t, yaml.Unmarshal([]byte(read("alerts_test.yaml")), &file))
	firing, quiet := map[string]bool{}, map[string]bool{}
	for _, test := range file.Tests {
		for _, c := range test.Cases {
			if len(c.Expected) > 0 {
				firing[c.Alertname] = true
			} else {
				quiet[c.Alertname] = true
			}
		}
	}
	for _, r := range alerts(t) {
		if !firing[r.Alert] || !quiet[r.Alert] {
			t.Errorf("%s needs a test in which it fires, and one in which it does not", r.Alert)
		}
		check.Contains(t, read("../../docs/monitoring.md"), "`"+r.Alert+"`")
	}
}
