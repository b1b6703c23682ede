package formats_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestFoldersGiveTheColumnsThatAFileLacks(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "raw=John", "other=1")
	check.OK(t, os.MkdirAll(folder, 0o700))
	t.Chdir(folder)
	options := into("n:long,day:date,raw:binary,month:integer")
	options.Path = "day=01-02-2026/month=03/0.csv"
	check.Equal(t, check.Must(readCSV("n,day\n1,2026-02-01\n", options)), []string{`{"n":1,"day":"2026-02-01","month":3,"raw":"Sm9obg=="}`})
	options.Columns = nil
	check.Equal(t, check.Must(readCSV("n\n1\n", options)), []string{`{"n":"1","month":"03","day":"01-02-2026"}`})
}
