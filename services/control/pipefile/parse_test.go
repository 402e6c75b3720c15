package pipefile

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"braid/pkg/problem"
)

const testKey = "a deployment key"

func stored(t *testing.T, f *File) string {
	t.Helper()
	text, err := json.Marshal(f)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestParse(t *testing.T) {
	datadriven.RunTest(t, "testdata/files", func(t *testing.T, d *datadriven.TestData) string {
		f, problems := Parse("p.yaml", strings.NewReplacer("<TAB>", "\t", "<NBSP>", "\u00a0").Replace(d.Input), testKey)
		var out strings.Builder
		for _, p := range problems {
			fmt.Fprintf(&out, "%s: %s\n  %s\n", p.Place, p.What, p.Fix)
		}
		if len(problems) == 0 {
			out.WriteString(stored(t, f))
		}
		if strings.Contains(out.String()+stored(t, f), "hunter") {
			t.Errorf("the password shows in %s or %s", &out, stored(t, f))
		}
		return out.String()
	})
}

const sample = `name: shop
sources:
  store:
    postgres: {url: "postgres://db/shop"}
    tables:
      - public.a
      - {name: public.b, key: [id]}
views:
  v: |
    SELECT id
    FROM store.public.a
sinks:
  out:
    from: v
    mongo: {url: "mongodb://m", database: d, collection: c}
`

func TestLayoutDoesNotMatter(t *testing.T) {
	want, _ := Parse("p.yaml", sample, testKey)
	for name, text := range map[string]string{
		"CRLF":            strings.ReplaceAll(sample, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(sample, "\n", "\r"),
		"byte order mark": "\ufeff" + sample,
		"blank lines":     "\n\n" + strings.Replace(sample, "sinks:", "\nsinks:\n", 1) + "\n \n",
		"markers":         "%YAML 1.2\n---\n# a comment\n" + sample + "...\n",
		"no last newline": strings.TrimSpace(sample),
		"tab after colon": strings.Replace(sample, "from: v", "from:\tv\t# the view", 1),
		"tab on its own":  strings.Replace(sample, "sources:\n", "\t\nsources:\n", 1),
	} {
		if got, problems := Parse("p.yaml", text, testKey); len(problems) > 0 || stored(t, got) != stored(t, want) {
			t.Errorf("%s: got %s, %v", name, stored(t, got), problems)
		}
	}
}

// Each case has the word HERE once, which Locate must find from its place in the value.
func TestLocate(t *testing.T) {
	for name, written := range map[string]string{
		"literal":          "v: |\n    SELECT a,\n\n      é, HERE\n    FROM t",
		"literal, comment": "v: |2- # why\n\n      SELECT\ta,\n    HERE",
		"folded":           "v: >\n    SELECT a,\n    b,\n\n      c, HERE\n    FROM t",
		"plain":            "v: SELECT é, HERE FROM t",
		"plain, lines":     "v: SELECT a,\n    b,\n    HERE FROM t",
		"plain, next line": "v:\n    SELECT a,\n    HERE FROM t",
		"plain, spaces":    "v:   SELECT HERE   \n",
		"lines, spaces":    "v: SELECT a,  \n    HERE    \n",
		"plain, comment":   "v: SELECT HERE   # why",
		"after a tab":      "v:\tSELECT HERE",
		"single":           "v: 'SELECT ''it''''s'',\n    HERE'",
		"double":           `v: "SELECT \"a\",\n\t\u00e9 \\ \x20\` + "\n" + `    b, HERE"`,
		"in braces":        `v: {key_format: json, sql: "SELECT '日本', HERE"}`,
		"anchored":         "v: &q SELECT HERE",
		"tagged":           "v: !!str SELECT HERE",
		"second view":      "u: |\n    SELECT 1\n\n  # why\n  v: |\n    SELECT HERE",
		"after a quoted":   "u: \"SELECT \\\n    1\n    + 2\"\n  v: SELECT HERE",
	} {
		for _, ending := range []string{"\n", "\r\n"} {
			text := "name: p\nviews:\n  " + written + "\nsinks:\n"
			f, problems := Parse("", strings.ReplaceAll(text, "\n", ending), testKey)
			if len(problems) > 0 {
				t.Errorf("%s: %v", name, problems)
				continue
			}
			sql := f.Views[len(f.Views)-1].SQL
			if got, want := sql.Locate(placeOf(sql.Value)), placeOf(text); got != want {
				t.Errorf("%s: got %v, want %v", name, got, want)
			}
		}
	}
}

func placeOf(text string) problem.Place {
	before, _, _ := strings.Cut(text, "HERE")
	lines := strings.Split(before, "\n")
	return problem.Place{Line: len(lines), Column: len([]rune(lines[len(lines)-1])) + 1}
}

func TestLimits(t *testing.T) {
	laughs, merges := "a0: &a0 [x, x]\n", "a0: &a0 {x: y}\n"
	for i := 1; i < 100; i++ {
		laughs += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
		merges += fmt.Sprintf("a%d: &a%[1]d {<<: [*a%d, *a%[2]d]}\n", i, i-1)
	}
	for name, c := range map[string]struct{ text, code string }{
		"bytes":    {strings.Repeat("#", MaxSize+1), "file.too_large"},
		"tokens":   {"a: [" + strings.Repeat("1,", maxTokens) + "]", "file.too_large"},
		"aliases":  {laughs, "file.too_large"},
		"merges":   {merges, "file.too_large"},
		"brackets": {strings.Repeat("[", 40_000), "file.too_deep"},
		"dashes":   {strings.Repeat("- ", 40_000), "file.too_deep"},
		"Latin-1":  {"name: caf\xe9", "file.encoding"},
	} {
		if _, problems := Parse("p.yaml", c.text, testKey); len(problems) != 1 || problems[0].Code != c.code {
			t.Errorf("%s: got %.200v, want %s", name, problems, c.code)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Add("a: &x {b: 'c''d', <<: *x}\n? [1]\n: !!str \"\\u00e9\\\n\"\nviews:\n  v: >+\n   a\n")
	f.Fuzz(func(t *testing.T, text string) {
		file, problems := Parse("p.yaml", text, testKey)
		for _, p := range problems {
			if p.Place.Line < 1 || p.Place.Column < 1 || p.Fix == "" {
				t.Errorf("%#v lacks a place or a fix", p)
			}
		}
		for _, v := range file.Views {
			v.SQL.Locate(problem.Place{Line: 2, Column: 3})
		}
		var again File
		if err := json.Unmarshal([]byte(stored(t, file)), &again); err != nil || stored(t, &again) != stored(t, file) {
			t.Errorf("the stored form does not read back: %v", err)
		}
	})
}
