// Package api holds the listing of the Go API that the user docs show. A line of it is a promise: later
// releases may add lines, and may not change or remove one. Every other package changes freely.
package api

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

var update = flag.Bool("update", false, "rewrite the listing")

const (
	module  = "github.com/logplayer/logplayer/"
	listing = "api.txt"
)

var promised = []string{"client", "proto/logplayer/v1", "shard", "shard/shardtest", "span", "stage"}

func TestListingIsCurrent(t *testing.T) {
	got := list(t)
	if *update {
		check.OK(t, os.WriteFile(listing, []byte(strings.Join(got, "\n")+"\n"), 0o644))
	}
	want := strings.Split(strings.TrimSpace(string(check.Must(os.ReadFile(listing)))), "\n")
	for _, line := range want {
		if !slices.Contains(got, line) {
			t.Errorf("gone, which breaks programs: %s", line)
		}
	}
	for _, line := range got {
		if !slices.Contains(want, line) {
			t.Errorf("new; if it is meant to be kept for ever, run `make generate`: %s", line)
		}
	}
}

func list(t *testing.T) (lines []string) {
	cmd := exec.Command("go", "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Name}} {{.Export}}", module+"...")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0") // as the binary is built, so that its compiled packages serve
	output, err := cmd.Output()
	check.OK(t, err)
	exports := map[string]string{}
	var public []string
	for line := range strings.Lines(string(output)) {
		if f := strings.SplitN(strings.TrimSpace(line), " ", 3); len(f) == 3 {
			exports[f[0]] = f[2]
			if slices.Contains(promised, strings.TrimPrefix(f[0], module)) {
				public = append(public, f[0])
			}
		}
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	for _, path := range public {
		pkg := check.Must(compiled.Import(path))
		for _, name := range pkg.Scope().Names() {
			for _, line := range describe(pkg.Scope().Lookup(name)) {
				lines = append(lines, strings.TrimPrefix(path, module)+": "+line)
			}
		}
	}
	return lines
}

func describe(object types.Object) (lines []string) {
	if !object.Exported() {
		return nil
	}
	short := func(pkg *types.Package) string {
		if pkg == object.Pkg() {
			return ""
		}
		return pkg.Name()
	}
	if c, ok := object.(*types.Const); ok {
		return []string{fmt.Sprint(types.ObjectString(c, short), " = ", c.Val())}
	}
	named, ok := object.Type().(*types.Named)
	if _, isType := object.(*types.TypeName); !ok || !isType {
		return []string{types.ObjectString(object, short)}
	}
	if fields, ok := named.Underlying().(*types.Struct); ok {
		lines = append(lines, "type "+object.Name()+" struct")
		for field := range fields.Fields() {
			if field.Exported() {
				lines = append(lines, fmt.Sprintf("field %s.%s %s", object.Name(), field.Name(), types.TypeString(field.Type(), short)))
			}
		}
	} else {
		lines = append(lines, types.ObjectString(object, short))
	}
	for method := range named.Methods() {
		if method.Exported() {
			lines = append(lines, types.ObjectString(method, short))
		}
	}
	for selection := range types.NewMethodSet(named).Methods() {
		method := selection.Obj()
		fields, isStruct := named.Underlying().(*types.Struct)
		if path := selection.Index(); isStruct && len(path) > 1 && !fields.Field(path[0]).Exported() && method.Exported() {
			signature := strings.TrimPrefix(types.TypeString(method.Type(), short), "func")
			lines = append(lines, fmt.Sprintf("func (%s).%s%s", object.Name(), method.Name(), signature))
		}
	}
	return lines
}
