//go:build e2e && postgres

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
)

func TestDjangosMigrationsNeedNobody(t *testing.T) {
	f := &fleet{cluster: cluster{&proc.Cluster{}, t, t.TempDir()}, source: pgtest.Start(t, "fsync = off")}
	f.sql("CREATE DATABASE copy")
	path := filepath.Join(f.folder, "logplayer.yaml")
	config := fmt.Sprintf("sources: [{name: shop, url: %q}]\ntargets: [{name: copy, url: %q}, {name: kv, url: bolt://kv}]", f.source.URL("postgres"), f.source.URL("copy"))
	check.OK(t, os.WriteFile(path, []byte(config), 0o600))
	f.Daemon = proc.New(binary, "serve", "--config", path)
	t.Cleanup(f.Daemon.Kill)
	check.OK(t, f.Daemon.Start(t.Context()))

	migrate := func(to ...string) {
		t.Helper()
		django := exec.CommandContext(t.Context(), "../.tools/venv/bin/python", append([]string{"-B", "-m", "django", "migrate", "--skip-checks"}, to...)...)
		django.Env = append(os.Environ(), "PYTHONPATH=testdata/django", "DJANGO_SETTINGS_MODULE=settings", fmt.Sprint("PGPORT=", f.source.Port))
		if output, err := django.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", django, err, output)
		}
		f.run("wait", "--source", "shop", "--timeout", "1m")
		pgtest.SameTables(t, f.source.URL("copy"), f.source.URL("postgres"))
		f.run("verify")
	}
	migrate("auth", "0001")
	f.sql(`INSERT INTO auth_user (password, last_login, is_superuser, username, first_name, last_name, email, is_staff, is_active, date_joined)
		SELECT '', now(), false, 'user ' || i, '', '', '', false, true, now() FROM generate_series(1, 100) i`)
	migrate()
	check.Equal(t, pgtest.SQL(t, f.source.URL("copy"), "SELECT count(*) > 20, (SELECT count(*) FROM auth_user) FROM django_migrations"), "t|100")
	migrate("auth", "0001")
	migrate("contenttypes", "zero")
	f.Daemon.Kill()
	check.OK(t, f.Daemon.Start(t.Context()))
	migrate()
}
