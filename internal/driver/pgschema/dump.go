package pgschema

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// findPgDump returns the newest that is installed, which must be as new as a server.
func findPgDump(ctx context.Context, version int) (string, error) {
	candidates, _ := filepath.Glob("/usr/lib/postgresql/*/bin/pg_dump") // the pattern is well formed
	if bin := os.Getenv("POSTGRES_BIN"); bin != "" {
		candidates = []string{filepath.Join(bin, "pg_dump")}
	} else if path, err := exec.LookPath("pg_dump"); err == nil {
		candidates = append(candidates, path)
	}
	newest, newestVersion := "", 0
	for _, path := range candidates {
		var own int
		output, _ := exec.CommandContext(ctx, path, "--version").Output() // one that fails has no version
		if _, err := fmt.Sscanf(string(output), "pg_dump (PostgreSQL) %d", &own); err == nil && own > newestVersion {
			newest, newestVersion = path, own
		}
	}
	remedy := fmt.Sprintf("Install postgresql-client-%d where the daemon runs, or give the daemon POSTGRES_BIN, the folder that has it", version)
	switch {
	case newest == "":
		return "", problem.Errorf("there is no pg_dump").Fix("%s", remedy)
	case newestVersion < version:
		return "", problem.Errorf("%s is of PostgreSQL %d, and cannot read a server of %d", newest, newestVersion, version).Fix("%s", remedy)
	}
	return newest, nil
}

// An object is one item of a dump.
type object struct{ kind, schema, name string }

func (o object) String() string {
	if o.schema == "-" {
		return strings.ToLower(o.kind) + " " + o.name
	}
	return strings.ToLower(o.kind) + " " + o.schema + "." + o.name
}

// A definition has an object's statements, with those that give it its owner apart.
type definition struct {
	object
	sql, owner string
}

var (
	header     = regexp.MustCompile(`(?m)^--\n-- Name: (.*); Type: ([A-Z ]+); Schema: (.*); Owner: .*\n--\n`)
	afterwards = regexp.MustCompile(`(?:\n(?:SET default_table(?:space|_access_method) = .*;|--(?: PostgreSQL database dump complete)?|\\unrestrict .*|))*\z`)
	ownership  = regexp.MustCompile(`\n\nALTER [^\n]* OWNER TO [^\n]*;\z`)
	opening    = regexp.MustCompile(`['"]|\$[A-Za-z_]*\$|--.*`)
)

// masked returns SQL with all in quotes blanked, so that no user's text is taken for a part of the dump. Places stay the same.
func masked(sql string) string {
	mask := []byte(sql)
	for at := 0; ; {
		found := opening.FindStringIndex(sql[at:])
		if found == nil {
			return string(mask)
		}
		quote := sql[at+found[0] : at+found[1]]
		at += found[1]
		if strings.HasPrefix(quote, "--") {
			continue
		}
		if length := strings.Index(sql[at:], quote); length >= 0 {
			copy(mask[at:], strings.Repeat("_", length))
			at += length + len(quote)
		}
	}
}

// dump returns a database's objects in an order in which they can be made, less LogPlayer's own.
func dump(ctx context.Context, program string, url pg.URL) ([]definition, error) {
	address, environment, err := url.ForProgram()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, program, "--schema-only", "--no-password", "--encoding=UTF8", "--lock-wait-timeout=10s", "--no-subscriptions", "--no-tablespaces",
		"--exclude-schema=logplayer", "--exclude-schema="+pg.DroppedSchema, "--exclude-table=*."+pg.CopyPrefix+"*", "--dbname="+address)
	var complaint strings.Builder
	cmd.Env, cmd.Stderr = append(os.Environ(), environment...), &complaint
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("pg_dump cannot read %v: %s", url, cmp.Or(strings.TrimSpace(complaint.String()), err.Error()))
	}
	return withoutOwn(parseDump(string(output))), nil
}

func parseDump(text string) (definitions []definition) {
	mask := masked(text)
	headers := header.FindAllStringSubmatchIndex(mask, -1)
	for i, h := range headers {
		end := len(text)
		if i+1 < len(headers) {
			end = headers[i+1][0]
		}
		d := definition{object: object{kind: text[h[4]:h[5]], schema: text[h[6]:h[7]], name: text[h[2]:h[3]]}}
		end -= len(afterwards.FindString(mask[h[1]:end]))
		middle := end - len(ownership.FindString(mask[h[1]:end]))
		d.sql, d.owner = strings.TrimSpace(text[h[1]:middle]), strings.TrimSpace(text[middle:end])
		definitions = append(definitions, d)
	}
	return definitions
}

func withoutOwn(definitions []definition) []definition {
	publications := map[string]bool{}
	for _, d := range definitions {
		if name, ok := strings.CutPrefix(d.name, "PUBLICATION "); ok && d.kind == "COMMENT" && strings.Contains(d.sql, pg.SourceMark) {
			publications[sqlrow.Unquote(name)] = true
		}
	}
	return slices.DeleteFunc(definitions, func(d definition) bool {
		first, _, _ := strings.Cut(strings.TrimPrefix(d.name, "PUBLICATION "), " ")
		isPublishing := strings.HasPrefix(d.kind, "PUBLICATION") || d.kind == "COMMENT" && strings.HasPrefix(d.name, "PUBLICATION ")
		return isPublishing && publications[sqlrow.Unquote(first)] || strings.HasPrefix(d.name, pg.RowIndexPrefix)
	})
}
