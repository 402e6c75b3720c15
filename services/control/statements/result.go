package statements

import (
	"context"
	"strings"
	"time"

	"braid/pkg/api"
	"braid/pkg/bus"
	"braid/pkg/row"
	"braid/pkg/sql/ksql"
)

// noLimit is the limit of a statement that has none.
const noLimit = -1

// result is the rows that a statement is sending.
type result struct {
	session *session
	// left is how many more rows the limit allows, or negative.
	left int
}

func (s *session) begin(columns []row.Column, limit int) (*result, error) {
	header := &api.ResultColumns{Names: row.Names(columns)}
	for _, c := range columns {
		header.Types = append(header.Types, ksql.TypeName(c.Type))
	}
	return &result{s, limit}, s.send(&api.ExecuteResponse{Event: &api.ExecuteResponse_Columns{Columns: header}})
}

// add sends as many of the rows as the limit allows.
func (r *result) add(rows []*api.ResultRow) error {
	if r.left >= 0 {
		rows = rows[:min(len(rows), r.left)]
		r.left -= len(rows)
	}
	if len(rows) == 0 {
		return nil
	}
	return r.session.send(&api.ExecuteResponse{Event: &api.ExecuteResponse_Rows{Rows: &api.ResultRows{Rows: rows}}})
}

func (r *result) end() error {
	return r.session.send(&api.ExecuteResponse{Event: &api.ExecuteResponse_End{End: true}})
}

// follow adds to a result what convert makes of each record, until the limit or
// the offsets that end gives. Those may be nil until they are known, and so may end.
func (s *session) follow(ctx context.Context, from bus.Offsets, end func() (bus.Offsets, error), result *result,
	convert func(context.Context, bus.Record) (*api.ResultRow, error),
) error {
	reader, err := s.control.Cluster.NewReader(from)
	if err != nil {
		return err
	}
	defer reader.Close()
	for result.left != 0 && ctx.Err() == nil {
		if end != nil {
			if ends, err := end(); err != nil || ends != nil && reader.Position().Behind(ends) == 0 {
				return err
			}
		}
		batch, err := reader.Poll(ctx, 50*time.Millisecond, bus.Limit{Records: 1000, Bytes: 1 << 20})
		if err != nil {
			return err
		}
		var rows []*api.ResultRow
		for _, record := range batch {
			if converted, err := convert(ctx, record); err != nil {
				return err
			} else if converted != nil {
				rows = append(rows, converted)
			}
		}
		if err := result.add(rows); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// list sends a result whose values are all text.
func (s *session) list(names []string, lines [][]string) error {
	columns := textColumns(names...)
	rows := make([]*api.ResultRow, len(lines))
	for i, line := range lines {
		values := make(row.Row, len(line))
		for j, cell := range line {
			values[j] = row.NewString(row.Text, cell)
		}
		rows[i] = resultRow(columns, values)
	}
	result, err := s.begin(columns, noLimit)
	if err == nil {
		err = result.add(rows)
	}
	if err != nil {
		return err
	}
	return result.end()
}

func textColumns(names ...string) []row.Column {
	columns := make([]row.Column, len(names))
	for i, name := range names {
		columns[i] = row.Column{Name: name, Type: row.Of(row.Text)}
	}
	return columns
}

func resultRow(columns []row.Column, values row.Row) *api.ResultRow {
	r := &api.ResultRow{Json: valid(row.AppendObject(nil, columns, values)), Cells: make([]string, len(columns))}
	for i, c := range columns {
		r.Cells[i] = valid(ksql.AppendText(nil, c.Type, values[i]))
	}
	return r
}

// deletedRow shows a key in the columns that select it.
func deletedRow(schema row.Schema, key row.Row) *api.ResultRow {
	ofKey := resultRow(schema.Key, key)
	r := &api.ResultRow{Json: ofKey.Json, Deleted: true}
	for _, c := range schema.Columns {
		cell := "<TOMBSTONE>"
		if i := row.Index(schema.Key, c.Name); i >= 0 {
			cell = ofKey.Cells[i]
		}
		r.Cells = append(r.Cells, cell)
	}
	return r
}

// valid gives text that protobuf accepts.
func valid(text []byte) string { return strings.ToValidUTF8(string(text), "\ufffd") }
