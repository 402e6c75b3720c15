// Package braid_test holds the rules for the tree as a whole.
package braid_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

// serverless are the packages that only compute. They import no other part of
// Braid, so a plan or a format never depends on Kafka, gRPC or a database.
var serverless = []string{
	"pkg/format", "pkg/javaregex", "pkg/plan", "pkg/problem", "pkg/release", "pkg/replan", "pkg/row", "pkg/secret", "pkg/spec", "pkg/sql",
}

// partOf returns the service, command or package of pkg that a path in the module lies in.
func partOf(name string) string {
	folders := strings.Split(name, "/")
	return path.Join(folders[:min(len(folders), 2)]...)
}

// forbidden says why a file may not import a package of the module, or returns "".
func forbidden(file, imported string) string {
	switch from, to := partOf(file), partOf(imported); {
	case from == to:
	case !strings.HasPrefix(to, "pkg/"):
		return "only pkg is shared: move what both need there"
	case slices.Contains(serverless, from) && !slices.Contains(serverless, to) && !strings.HasSuffix(file, "_test.go"):
		return from + " only computes: declare an interface, and let the caller supply it"
	}
	return ""
}

func TestImportsFlowOneWay(t *testing.T) {
	for _, root := range []string{"cmd", "pkg", "services"} {
		err := fs.WalkDir(os.DirFS("."), root, func(file string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || path.Ext(file) != ".go" {
				return err
			}
			parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.ImportsOnly)
			if err != nil {
				return err
			}
			for _, spec := range parsed.Imports {
				imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), "braid/")
				if why := forbidden(file, imported); ours && why != "" {
					t.Errorf("%s imports %s, but %s", file, imported, why)
				}
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestImportRules(t *testing.T) {
	for _, c := range []struct {
		file, imported string
		allowed        bool
	}{
		{"services/control/main.go", "services/control/fleet", true},
		{"services/joiner/main.go", "pkg/bus", true},
		{"pkg/sql/pg/expr.go", "pkg/row", true},
		{"services/joiner/main.go", "services/control/fleet", false},
		{"cmd/braid/main.go", "services/control/pipefile", false},
		{"pkg/sink/lane.go", "services/sql-sink/table", false},
		{"pkg/bus/reader_test.go", "test/harness", false},
		{"pkg/sql/pg/expr.go", "pkg/bus", false},
	} {
		if why := forbidden(c.file, c.imported); (why == "") != c.allowed {
			t.Errorf("%s importing %s: allowed is %t, and the rule says %q", c.file, c.imported, c.allowed, why)
		}
	}
}
