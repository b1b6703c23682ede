package adcounts_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestThePageHasTheExamplesCode(t *testing.T) {
	read := func(paths ...string) (all string) {
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			all += string(text)
		}
		return all
	}
	unseen := map[string]bool{"go": true, "python": true, "yaml": true}
	example := read("mapper/count.go", "mapper/main.go", "spark_job.py", "counts.yaml")
	for _, block := range regexp.MustCompile("(?s)```(\\w+)\n(.+?)```").FindAllStringSubmatch(read("../../docs/compute.md"), -1) {
		delete(unseen, block[1])
		if !strings.Contains(example, block[2]) {
			t.Errorf("docs/compute.md has code that the example does not:\n%s", block[2])
		}
	}
	for language := range unseen {
		t.Errorf("docs/compute.md has no %s", language)
	}
}
