package connect_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"braid/pkg/problem"
	"braid/pkg/spec"
	"braid/services/control/connect"
	"braid/services/control/pipefile"
)

// TestCases runs these commands on a configuration, which is JSON or properties:
//
//	base       is added to those that follow
//	worker     sets the worker's
//	translate  shows the problems, or else the pipeline file and the notes; with table=TOPIC, also that topic's table
//	serve      shows the problems, or else what control stores; with topics=(A,B), the sinks that a pattern gives for those
//	hide       shows the file without its passwords
//	mask       shows the settings as they are stored
func TestCases(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		var base, worker connect.Config
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			config, err := connect.ReadConfig([]byte(d.Input))
			if err != nil {
				return err.Error()
			}
			var out strings.Builder
			switch d.Cmd {
			case "base":
				base = config
			case "worker":
				worker = config
			case "mask":
				masked := config.Masked()
				for _, name := range slices.Sorted(maps.Keys(masked)) {
					fmt.Fprintf(&out, "%s=%q\n", name, masked[name])
				}
			default:
				whole := connect.Config{}
				maps.Copy(whole, base)
				maps.Copy(whole, config)
				if d.Cmd == "serve" {
					serve(t, &out, d, whole)
				} else {
					translate(t, &out, d, whole, worker)
				}
			}
			return out.String()
		})
	})
}

func refused(out *strings.Builder, problems problem.List) bool {
	for _, p := range problems {
		fmt.Fprintf(out, "%s: %s\n  %s\n", p.Place, p.What, p.Fix)
	}
	return len(problems) > 0
}

func serve(t *testing.T, out *strings.Builder, d *datadriven.TestData, config connect.Config) {
	translation, problems := connect.TranslateServed(config, nil)
	if refused(out, problems) {
		return
	}
	file, problems := translation.Parse("key")
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	if arg, asked := d.Arg("topics"); asked {
		file = connect.Expand(*file, connect.Matching(file, "own.", arg.Vals), []spec.Sink{{Name: "running", From: arg.Vals[0]}})
	}
	for _, s := range file.Sources {
		fmt.Fprintf(out, "key %s, value %s, %+v\n", s.Formats.Key, s.Formats.Value, s.Tables[0].Document)
	}
	for _, s := range file.Sinks {
		fmt.Fprintf(out, "%s: %s to %s, extended %t\n", s.Name.Value, s.From.Value, s.Table+s.Collection, s.Extended)
	}
}

func translate(t *testing.T, out *strings.Builder, d *datadriven.TestData, config, worker connect.Config) {
	translation, problems := connect.Translate(config, worker)
	if refused(out, problems) {
		return
	}
	if d.Cmd == "hide" {
		fmt.Fprintln(out, "#", translation.HidePasswords())
	}
	out.WriteString(translation.File())
	for _, note := range translation.Notes {
		fmt.Fprintln(out, "#", note)
	}
	if arg, asked := d.Arg("table"); asked {
		name, _ := translation.Table(arg.Vals[0])
		fmt.Fprintln(out, "# table:", name)
	}
	parsed(t, translation)
}

// parsed returns the file that control gets, which must be the one that users are shown.
func parsed(t *testing.T, translation *connect.Translation) *pipefile.File {
	t.Helper()
	file, problems := translation.Parse("key")
	shown, more := pipefile.Parse("", translation.File(), "key")
	if problems = append(problems, more...); len(problems) > 0 {
		t.Fatalf("%v in:\n%s", problems, translation.File())
	}
	a, _ := json.Marshal(file)
	if b, _ := json.Marshal(shown); string(a) != string(b) {
		t.Errorf("control gets\n%s\nand the file is\n%s", a, b)
	}
	return file
}

func TestTextStaysText(t *testing.T) {
	for _, text := range []string{`a: b`, `#c`, `"q" 'r'`, `a\b`, "é 漢 😀", `*x &y`, `null`, `1e3`, "a\nb", `{x}`, `- [`, `p@ss/w?rd#%41&=+`} {
		config := connect.Config{
			"name": text, "connector.class": "JdbcSink", "topics": "t", "table.name.format": text, "fields.whitelist": text,
			"connection.url": "jdbc:postgresql://host/db", "connection.user": text, "connection.password": "secret" + text,
		}
		translation, problems := connect.Translate(config, nil)
		if len(problems) > 0 {
			t.Fatalf("%q: %v", text, problems)
		}
		file, problems := translation.Parse("key")
		if len(problems) > 0 {
			t.Fatalf("%q: %v", text, problems)
		}
		if sink := file.Sinks[0]; sink.Table != text || sink.Columns[0].Value != text || strings.Contains(sink.Connection.URL, "secret") {
			t.Errorf("%q gives %+v", text, sink)
		}
		// What is shown must lead to the same stored connection, or it could not be sent back.
		again, _ := connect.Translate(config.Masked(), nil)
		if sent, _ := again.Parse("key"); sent.Sinks[0].Connection.URL != file.Sinks[0].Connection.URL {
			t.Errorf("%q comes back as %s", text, sent.Sinks[0].Connection.URL)
		}
	}
}

func FuzzTranslate(f *testing.F) {
	f.Add("name=a\nconnector.class=MongoSource\npipeline=[{'$match':{'$or':[{'fullDocument.a':1}]}}]\ntopic.namespace.map={\"a\":\"b\"}")
	f.Add(`{"name":"a","config":{"connector.class":"JdbcSource","connection.url":"jdbc:sqlserver://h;databaseName=d;password={a;b}"}}`)
	f.Add("name=a\nconnector.class=Postgres\ntransforms=r\ntransforms.r.type=RegexRouter\ntransforms.r.regex=(.*)\\\n\\u00e9")
	f.Fuzz(func(_ *testing.T, text string) {
		if config, err := connect.ReadConfig([]byte(text)); err == nil {
			config.Masked()
			if translation, problems := connect.TranslateServed(config, nil); len(problems) == 0 {
				translation.Parse("key") //nolint:errcheck // only a panic is a fault
				translation.Table("a.b.c")
			}
		}
	})
}
