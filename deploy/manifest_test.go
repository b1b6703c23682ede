//go:build conda

package deploy

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

const chart = "helm/logplayer"

// profiles name the values files in testdata.
var profiles = []string{"insecure", "tokens", "certificates"}

func values(profile string) string { return "--values=testdata/" + profile + ".yaml" }

func helmTemplate(args ...string) (string, error) {
	return output(command(nil, append([]string{"helm", "template", "logplayer", chart, "--namespace=shop"}, args...)...))
}

// An object is a part of a manifest.
type object map[string]any

// at follows keys that are joined by slashes. It returns nil if one is missing.
func (o object) at(path string) any {
	var value any = o
	for key := range strings.SplitSeq(path, "/") {
		parent, _ := value.(object)
		value = parent[key]
	}
	return value
}

func (o object) text(path string) string   { s, _ := o.at(path).(string); return s }
func (o object) object(path string) object { child, _ := o.at(path).(object); return child }

func list[T any](o object, path string) (items []T) {
	values, _ := o.at(path).([]any)
	for _, value := range values {
		items = append(items, value.(T))
	}
	return items
}

// named returns the item of a list that has a name, or nil.
func (o object) named(path, name string) object {
	items := list[object](o, path)
	if i := slices.IndexFunc(items, func(item object) bool { return item.text("name") == name }); i >= 0 {
		return items[i]
	}
	return nil
}

// byKind parses manifests that hold one object of each kind.
func byKind(t *testing.T, manifests string) map[string]object {
	objects := map[string]object{}
	for decoder := yaml.NewDecoder(strings.NewReader(manifests)); ; {
		var o object
		err := decoder.Decode(&o)
		if errors.Is(err, io.EOF) {
			return objects
		}
		check.OK(t, err)
		if o.text("spec/clusterIP") == "None" {
			o["kind"] = "headless Service"
		}
		objects[o.text("kind")] = o
	}
}

// selects reports whether a ServiceMonitor scrapes a Service.
func selects(monitor, service object) bool {
	for label, value := range monitor.object("spec/selector/matchLabels") {
		if service.object("metadata/labels")[label] != value {
			return false
		}
	}
	return true
}
