package sql_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"braid/pkg/problem"
	"braid/pkg/sql"
)

// FuzzPlan checks that any text gives a plan, or a problem with a fix and a place in the text.
func FuzzPlan(f *testing.F) {
	files, _ := filepath.Glob("testdata/plans/*")
	for _, file := range files {
		cases, err := os.ReadFile(file)
		if err != nil {
			f.Fatal(err)
		}
		for _, match := range regexp.MustCompile(`(?ms)^(?:plan|refuse|tables)\n(.*?)^----`).FindAllStringSubmatch(string(cases), -1) {
			f.Add(match[1])
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = sql.ParseType(text)
		_, tablesErr := sql.Tables(text)
		p, err := sql.Plan(text, relations)
		if err != nil {
			if p := problem.As(err); p == nil || p.Fix == "" || p.Place.Line < 1 || p.Place.Line > strings.Count(text, "\n")+1 {
				t.Fatalf("poor error: %v", err)
			}
			return
		}
		for _, s := range p.Stages {
			s.NewRenderer()
		}
		if tablesErr != nil && !strings.Contains(strings.ToUpper(text), "WITH") { // Plan skips an unused WITH query
			t.Fatalf("Plan takes what Tables refuses: %v", tablesErr)
		}
	})
}
