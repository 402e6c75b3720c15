package sql_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"braid/pkg/plan"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sql"
)

// FuzzTextInExpressions reaches the small languages inside SQL: patterns, formats, paths and casts from text.
func FuzzTextInExpressions(f *testing.F) {
	expressions := []string{
		"v LIKE ?", "? ILIKE v ESCAPE '!'", "v ~* ?", "regexp_replace(v, ?, v, 'g')", "to_char(v::timestamptz, ?)", "v::jsonb #> ?",
		"v::numeric / ?", "v::timestamp + ?::interval", "v::text[] || ?::text[]", "split_part(v, ?, 2)",
	}
	for i := range expressions {
		for _, seed := range [][2]string{{`(a)%_\1`, `a!%\1`}, {`FMDay "x" HH24`, "2024-02-29 01:02"}, {"{a,0}", `{"a":[1]}`}, {"0.7", "1e5"}, {"1 mon", "infinity"}} {
			f.Add(uint8(i), seed[0], seed[1])
		}
	}
	texts := []plan.Relation{relation("s.public.t", "^id int", "v text")}
	f.Fuzz(func(t *testing.T, which uint8, constant, value string) {
		if !utf8.ValidString(value) {
			return
		}
		expression := strings.Replace(expressions[int(which)%len(expressions)], "?", "'"+strings.ReplaceAll(constant, "'", "''")+"'", 1)
		p, err := sql.Plan("SELECT "+expression+" AS x FROM s.public.t", texts)
		if err == nil {
			err = p.Output().NewRenderer().Render(row.Row{row.NewInt(row.Int32, 1), row.NewString(row.Text, value)}, nil, func(_, _ row.Row) {})
		}
		if err != nil && problem.As(err) == nil {
			t.Fatalf("not a problem: %v", err)
		}
	})
}
