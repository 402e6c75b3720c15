package format_test

import (
	"testing"

	"pgregory.net/rapid"

	"braid/pkg/format"
	"braid/pkg/row"
)

func project(t failer, from, to row.Type, v row.Value) (row.Row, error) {
	shape := &format.Shape{Columns: []row.Column{column("other", row.Text), {Name: "v", Type: from}}}
	return must(format.Project(shape, []row.Column{{Name: "v", Type: to}}))(t).Apply(nil, row.Row{{}, v})
}

func TestProjectConvertsExactlyOrFails(t *testing.T) {
	const fails = "fails"
	of := row.Of
	for _, c := range []struct {
		from, to   row.Type
		text, want string
	}{
		{of(row.Int32), of(row.Int64), "7", "7"},
		{of(row.Int64), of(row.Int16), "32768", fails},
		{of(row.Int64), money, "7", "7.00"},
		{of(row.Int64), of(row.Float64), "9007199254740993", fails},
		{of(row.Decimal), money, "1.5", "1.50"},
		{of(row.Decimal), money, "1.505", fails},
		{of(row.Decimal), money, "NaN", "NaN"},
		{money, of(row.Int32), "-12.00", "-12"},
		{money, of(row.Int32), "12.01", fails},
		{money, of(row.Int32), "NaN", fails},
		{money, of(row.Float64), "0.10", "0.1"},
		{of(row.Decimal), of(row.Float32), "0.123456789", fails},
		{of(row.Float64), money, "0.25", "0.25"},
		{of(row.Float32), of(row.Float64), "0.1", "0.10000000149011612"},
		{of(row.Float64), of(row.Float32), "0.1", fails},
		{of(row.Text), of(row.UUID), "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
		{of(row.Text), of(row.JSON), "{", fails},
		{of(row.Text), of(row.Time), "10:00:00+02", fails},
		{of(row.Bool), of(row.Text), "t", "true"},
		{of(row.Date), of(row.Timestamp), "1969-12-31", "1969-12-31 00:00:00"},
		{of(row.Date), of(row.Timestamp), "infinity", "infinity"},
		{of(row.Timestamp), of(row.Date), "2024-02-29 00:00:01", fails},
		{of(row.TimestampTZ), of(row.Timestamp), "2024-02-29 10:00:00+02", fails},
		{of(row.Int64), of(row.Timestamp), "5", fails},
		{of(row.Int64), of(row.Timestamp), "NULL", "NULL"},
		{row.ArrayOf(of(row.Int32)), row.ArrayOf(money), "[0:1][1:1]={{1},{NULL}}", "[0:1][1:1]={{1.00},{NULL}}"},
		{row.ArrayOf(of(row.Int32)), of(row.JSON), "{1,2}", "[1,2]"},
	} {
		got, err := project(t, c.from, c.to, parse(t, c.from, c.text))
		if err != nil && c.want == fails {
			wantProblem(t, err, "format.inconvertible", `column "v"`)
		} else if err != nil || c.want == fails || got[0] != parse(t, c.to, c.want) {
			t.Errorf("%s %s as %s: got %v, %v; want %s", c.from, c.text, c.to, got, err, c.want)
		}
	}
}

func TestOwnColumnsMatchOnlyExactly(t *testing.T) {
	_, err := format.Project(&format.Shape{Columns: []row.Column{column("name", row.Text)}}, []row.Column{column("Name", row.Text)})
	wantProblem(t, err, "format.missing_column", `"Name"`)
}

func TestConvertedValuesHaveTheWantedType(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		from, to := genType(t, 1), genType(t, 1)
		got, err := project(t, from, to, genValue(t, &from))
		if err != nil {
			wantProblem(t, err, "format.inconvertible", "")
			return
		}
		topic := format.Topic{Value: format.Native, Schema: row.Schema{Columns: []row.Column{{Name: "v", Type: to}}}}
		must(must(format.NewEncoder(ctx, topic, nil))(t).Row(nil, got))(t)
	})
}
