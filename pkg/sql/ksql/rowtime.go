package ksql

import (
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sql/expr"
	"braid/pkg/sql/ksql/fn"
	"braid/pkg/sql/lower"
)

const rowTime = "ROWTIME"

// rowTimeOf returns the ROWTIME of the one input, from the column that its setting TIMESTAMP names. A plan cannot see a record's own time.
func (b *binder) rowTimeOf(inputs []*input, at problem.Place) *expr.Expr {
	if len(inputs) == 0 {
		refuse(at, "sql.unknown_column", "write a value", "there is no column %s", rowTime)
	} else if len(inputs) > 1 {
		refuse(at, "sql.ambiguous_name", "write "+inputs[0].alias+".ROWTIME or "+inputs[1].alias+".ROWTIME", "the column name %s is ambiguous", rowTime)
	}
	in, fix := inputs[0], "create "+inputs[0].source.Name+" with TIMESTAMP='column', naming a BIGINT or a TIMESTAMP, or a STRING with its TIMESTAMP_FORMAT"
	i := row.Index(in.columns, in.source.Timestamp)
	if i < 0 {
		refuse(at, "sql.unsupported", fix, "the pseudocolumn ROWTIME is not supported where it is the time of the Kafka record")
	}
	b.read, b.at = append(b.read, in), at
	switch e := lower.At(in.column(in.columns[i]), at); {
	case e.Type.Kind == row.Int64:
		return fn.Cast(e, fn.BigInt) // so that selecting it does not select a key
	case e.Type.Kind == row.Timestamp:
		return fn.Call("UNIX_TIMESTAMP", e)
	case e.Type.Kind == row.Text && in.source.TimestampFormat != "":
		return fn.Call("STRINGTOTIMESTAMP", e, fn.Text(in.source.TimestampFormat))
	}
	refuse(at, "sql.type_mismatch", fix, "ROWTIME cannot be read from the %s column %s", TypeName(in.columns[i].Type), in.source.Timestamp)
	return nil
}
