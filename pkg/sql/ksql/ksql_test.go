package ksql_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"braid/pkg/join/jointest"
	"braid/pkg/plan"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sql/ksql"
)

const declarations = `
	CREATE STREAM s (k INT KEY, i INT, s STRING) WITH (KAFKA_TOPIC='s', VALUE_FORMAT='JSON');
	CREATE TABLE t (k INT PRIMARY KEY, "name" STRING) WITH (KAFKA_TOPIC='t', VALUE_FORMAT='AVRO');
	CREATE TABLE a (k INT PRIMARY KEY, v INT) WITH (KAFKA_TOPIC='a', FORMAT='JSON');
	CREATE TABLE b (k INT PRIMARY KEY, v INT) WITH (KAFKA_TOPIC='b', FORMAT='JSON');`

func declare(t testing.TB, script string) (sources []*ksql.Source) {
	t.Helper()
	statements, err := ksql.Parse(script)
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range statements {
		source, err := ksql.Declare(context.Background(), s.(*ksql.Create), nil)
		if err != nil {
			t.Fatal(err)
		}
		sources = append(sources, source)
	}
	return sources
}

// run takes each statement as far as it goes without servers, and returns the last query.
func run(script string, sources []*ksql.Source) (q *ksql.Query, err error) {
	statements, err := ksql.Parse(script)
	for i := 0; err == nil && i < len(statements); i++ {
		switch s := statements[i].(type) {
		case *ksql.Insert:
			_, _, err = sources[0].Record(s)
		case *ksql.Select:
			q, err = ksql.Plan(s, sources)
		case *ksql.Create:
			if s.Query == nil {
				_, err = ksql.Declare(context.Background(), s, nil)
			} else {
				q, err = ksql.Plan(s, sources)
			}
		}
	}
	return q, err
}

// cases returns the two sides of each line of a file.
func cases(t testing.TB, name string) (pairs [][2]string) {
	text, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		if given, want, ok := strings.Cut(strings.TrimSpace(line), " => "); ok && line[0] != '#' {
			pairs = append(pairs, [2]string{given, want})
		}
	}
	return pairs
}

func TestExpressions(t *testing.T) {
	sources := declare(t, declarations)
	for _, c := range cases(t, "expressions") {
		var got string
		q, err := run("SELECT "+c[0]+" FROM s", sources)
		if err == nil {
			typ := q.Output.Topic.Schema.Columns[0].Type
			err = q.Plan.Output().NewRenderer().Render(make(row.Row, 3), nil, func(_, value row.Row) {
				got = ksql.TypeName(typ) + " " + string(ksql.AppendText(nil, typ, value[0]))
			})
		}
		if err != nil {
			got = problem.As(err).Code
		}
		if got != c[1] {
			t.Errorf("%s gives %s, not %s (%v)", c[0], got, c[1], err)
		}
	}
}

func TestRefusals(t *testing.T) {
	sources := declare(t, declarations)
	for _, c := range cases(t, "refusals") {
		before, after, _ := strings.Cut(c[0], "^")
		code, words, _ := strings.Cut(c[1], " ")
		_, err := run("-- a comment\n"+before+after, sources)
		p, place := problem.As(err), problem.Place{Line: 2, Column: utf8.RuneCountInString(before) + 1}
		if p == nil || p.Code != code || p.Place != place || p.Fix == "" || !strings.Contains(p.Error(), words) {
			t.Errorf("%s\ngives %#v\nwant %s at %s", c[0], p, c[1], place)
		}
	}
}

func TestOrderOfStar(t *testing.T) {
	sources := declare(t, declarations)
	for text, want := range map[string]string{
		"* FROM s":                                  "K I S",
		"* FROM s PARTITION BY s":                   "S I K",
		"* FROM s PARTITION BY k":                   "K I S",
		"* FROM s PARTITION BY NULL":                "I S K",
		"1 AS n, * FROM s PARTITION BY s, i + 1, k": "N S KSQL_COL_0 K I",
		"* FROM s PARTITION BY STRUCT(f := i)->f":   "F I S K",
		"* FROM s JOIN a ON i = a.k PARTITION BY v": "A_V S_I S_S S_K A_K",
		"* FROM a FULL JOIN b ON a.k = b.k":         "ROWKEY A_K A_V B_K B_V",
	} {
		q, err := run("SELECT "+text, sources)
		if err != nil {
			t.Fatal(text, err)
		}
		if got := strings.Join(row.Names(q.Output.Topic.Schema.Columns), " "); got != want {
			t.Errorf("%s gives %s, not %s", text, got, want)
		}
	}
}

func TestInsertLosesNothing(t *testing.T) {
	long := strings.Repeat("x", 5000)
	for _, c := range []struct{ typ, value, want string }{
		{"ARRAY<INT>", "ARRAY[1.5]", ""},
		{"ARRAY<INT>", "ARRAY[5000000000]", ""},
		{"ARRAY<DECIMAL(2, 1)>", "ARRAY[1.25]", ""},
		{"ARRAY<DECIMAL(2, 1)>", "ARRAY[10]", ""},
		{"STRUCT<a INT>", "STRUCT(b := 1)", ""},
		{"STRUCT<a INT>", "ARRAY[1]", ""},
		{"ARRAY<DECIMAL(2, 1)>", "ARRAY[1, NULL, 2.50]", "[1.0, null, 2.5]"},
		{"STRUCT<a DOUBLE, b INT, c ARRAY<DATE>>", "STRUCT(c := ARRAY['2024-02-29'], a := 1)", "Struct{A=1.0,C=[2024-02-29]}"},
		{"ARRAY<STRING>", "ARRAY['" + long + "']", "[" + long + "]"},
	} {
		source := declare(t, "CREATE STREAM s (v "+c.typ+") WITH (KAFKA_TOPIC='s', FORMAT='JSON')")[0]
		statements, err := ksql.Parse("INSERT INTO s VALUES (" + c.value + ")")
		if err != nil {
			t.Fatal(err)
		}
		var got []byte
		if _, value, err := source.Record(statements[0].(*ksql.Insert)); err == nil {
			got = ksql.AppendText(nil, source.Topic.Schema.Columns[0].Type, value[0])
		}
		if string(got) != c.want {
			t.Errorf("%.40s in a %s gives %.40q, not %.40q", c.value, c.typ, got, c.want)
		}
	}
}

func TestLimits(t *testing.T) {
	sources := declare(t, declarations)
	nested := func(open, middle, end string, n int) string {
		return strings.Repeat(open, n) + middle + strings.Repeat(end, n)
	}
	for text, code := range map[string]string{
		nested("(", "i", ")", ksql.MaxDepth-1):                               "",
		nested("(", "i", ")", 20_000):                                        "sql.too_complex",
		nested("i+", "i", "", 20_000):                                        "sql.too_complex",
		nested("NOT ", "TRUE", "", 20_000):                                   "sql.too_complex",
		nested("CASE WHEN TRUE THEN ", "i", " END", 1000):                    "sql.too_complex",
		nested("NULLIF(", "i", ", 1)", 40):                                   "sql.too_complex",
		nested("ARRAY[", "i", "]", 40):                                       "sql.too_complex",
		"CAST(NULL AS " + nested("STRUCT<a INT, b ", "INT", ">", 1000) + ")": "sql.too_complex",
		nested("i+1>2 OR ", "TRUE", "", 100):                                 "",
		nested("IFNULL(", "i", "+1, 0)", 40):                                 "",
		nested("CAST(IFNULL(", "i", "+1, 0) AS INT)", 60):                    "sql.too_complex",
		nested("i=1 OR ", "TRUE", "", 500):                                   "",
		"'" + strings.Repeat("x", ksql.MaxStatement) + "'":                   "sql.too_long",
		"i" + strings.Repeat(" ", ksql.MaxScript):                            "sql.too_long",
		"1." + strings.Repeat("0", 600) + " * 1." + strings.Repeat("0", 600): "sql.type_mismatch",
	} {
		_, err := run("SELECT "+text+" FROM s", sources)
		if p := problem.As(err); (p == nil) != (code == "") || p != nil && p.Code != code {
			t.Errorf("%.40s gives %v, not %q", text, err, code)
		}
	}
}

func TestStatements(t *testing.T) {
	statements, err := ksql.Parse(`set 'auto.offset.reset' = 'it''s'; ; UNSET 'x'; list all topics extended;
		DESCRIBE extended; DESCRIBE EXTENDED "a;b"; /* ; */ DROP TABLE IF EXISTS x DELETE TOPIC; TERMINATE ALL;
		PRINT crm.dbo.Orders-2 FROM BEGINNING LIMIT 3; SELECT * FROM s emit JOIN t ON 1 = 1 EMIT CHANGES LIMIT 0; exit`)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, statement := range statements {
		switch s := statement.(type) {
		case *ksql.Set:
			got = append(got, fmt.Sprintln(s.Name, s.Value, s.Unset))
		case *ksql.Show:
			got = append(got, fmt.Sprintln(s.What, s.All, s.Extended))
		case *ksql.Describe:
			got = append(got, fmt.Sprintln(s.Name.Text, s.Extended, s.Place, s.SQL))
		case *ksql.Drop:
			got = append(got, fmt.Sprintln(s.Name.Text, s.Table, s.IfExists, s.DeleteTopic))
		case *ksql.Terminate:
			got = append(got, fmt.Sprintln(s.All))
		case *ksql.Print:
			got = append(got, fmt.Sprintln(s.Topic, s.FromBeginning, s.Limit))
		case *ksql.Select:
			got = append(got, fmt.Sprintln(s.From[1].Text, s.EmitChanges, s.Limit))
		case *ksql.Exit:
			got = append(got, s.SQL)
		}
	}
	const want = `auto.offset.reset it's false
x  true
TOPICS true true
EXTENDED false 2:3 DESCRIBE extended;
a;b true 2:22 DESCRIBE EXTENDED "a;b";
X true true true
true
crm.dbo.Orders-2 true 3
T true 0
exit`
	if text := strings.Join(got, ""); text != want {
		t.Errorf("got\n%s", text)
	}
	for text, want := range map[string]bool{
		"a; -- b": true, "a ';": false, "a /* ;": false, "a; b": false, "": false,
		"a 'b'';' `;`; /* c */\u00a0\n": true, "a; /*/": false, "a -- ;": false, "a '" + strings.Repeat(";\n", ksql.MaxStatement): true,
	} {
		if ksql.Complete(text) != want {
			t.Errorf("Complete(%.40q) is not %v", text, want)
		}
	}
}

func TestSourceDeclaresItself(t *testing.T) {
	for _, s := range declare(t, declarations+"CREATE STREAM `a``'; b` (`x``y` DECIMAL(4,1)) WITH (KAFKA_TOPIC='x', KEY_FORMAT='NONE',"+
		"VALUE_FORMAT='DELIMITED', VALUE_DELIMITER='''', WRAP_SINGLE_VALUE=false, PARTITIONS=3, TIMESTAMP='`x``y`', TIMESTAMP_FORMAT='''T''')") {
		if again := declare(t, s.SQL())[0]; !reflect.DeepEqual(s, again) {
			t.Errorf("%s gives %+v, not %+v", s.SQL(), again, s)
		}
	}
}

// TestTablesSurviveFaults checks a FULL JOIN, and groups that outlive their rows, through restarts, wipes and rebalances.
func TestTablesSurviveFaults(t *testing.T) {
	sources := declare(t, declarations)[2:]
	number := func(n int) row.Row { return row.Row{row.NewInt(row.Int32, int64(n))} }
	for seed := range uint64(10) {
		w := jointest.New(seed, plan.Relation{Topic: "a", Schema: sources[0].Topic.Schema}, plan.Relation{Topic: "b", Schema: sources[1].Topic.Schema})
		for name, text := range map[string]string{
			"joined": "SELECT ROWKEY, a.v, b.v FROM a FULL JOIN b ON a.k = b.k", "counted": "SELECT v, COUNT(*) FROM a GROUP BY v",
		} {
			q, err := run("CREATE TABLE o AS "+text, sources)
			if err != nil {
				t.Fatal(err)
			}
			w.SetView(name, q.Plan)
		}
		const keys = 6
		var tables [2][keys]row.Value
		for k := range keys { // so that every group has been seen
			w.Put("a", number(k), number(k))
			tables[0][k] = number(k)[0]
		}
		random, err := rand.New(rand.NewPCG(seed, 1)), w.Settle()
		for i := 0; i < 40 && err == nil; i++ {
			side, k, v := random.IntN(2), random.IntN(keys), number(random.IntN(keys))
			if topic := sources[side].Topic.Name; random.IntN(2) == 0 {
				w.Delete(topic, number(k))
				v = row.Row{{}}
			} else {
				w.Put(topic, number(k), v)
			}
			tables[side][k], err = v[0], w.Churn()
		}
		if err == nil {
			err = w.Settle()
		}
		var joined, counted []jointest.Record
		for k := range keys {
			if value := (row.Row{tables[0][k], tables[1][k]}); !value[0].IsNull() || !value[1].IsNull() {
				joined = append(joined, jointest.Record{Key: number(k), Value: value})
			}
			var count int64
			for _, v := range tables[0] {
				if v == number(k)[0] {
					count++
				}
			}
			counted = append(counted, jointest.Record{Key: number(k), Value: row.Row{row.NewInt(row.Int64, count)}})
		}
		if got, want := fmt.Sprint(w.Rows("joined"), w.Rows("counted")), fmt.Sprint(joined, counted); err != nil || got != want {
			t.Errorf("seed %d: %v\ngot  %s\nwant %s", seed, err, got, want)
		}
		w.Close()
	}
}

// FuzzStatements checks that any text is accepted, or gives a problem with a fix and a place in the text.
func FuzzStatements(f *testing.F) {
	sources := declare(f, declarations)
	for _, c := range cases(f, "refusals") {
		f.Add(strings.Replace(c[0], "^", "", 1))
	}
	for _, c := range cases(f, "expressions") {
		f.Add("CREATE STREAM o AS SELECT s.k, " + c[0] + " FROM s LEFT JOIN a ON i = a.k;")
	}
	f.Add(declarations)
	f.Add("CREATE TABLE o AS SELECT a.v, SUM(b.v) FROM a JOIN t ON a.v = t.k FULL JOIN b ON a.k = b.k GROUP BY a.v HAVING COUNT(*) > 1; PRINT 'a'")
	f.Fuzz(func(t *testing.T, text string) {
		q, err := run(text, sources)
		if p := problem.As(err); err != nil && (p == nil || p.Fix == "" || p.Place.Line < 1 || p.Place.Line > strings.Count(text, "\n")+1) {
			t.Fatalf("poor error: %v", err)
		}
		if q == nil {
			return
		}
		again, err := ksql.PlanScript(q.Script)
		if err != nil || again.Plan.Output().Fingerprint != q.Plan.Output().Fingerprint {
			t.Fatalf("its script gives another plan: %v", err)
		}
		for _, s := range again.Plan.Stages {
			s.NewRenderer()
		}
	})
}
