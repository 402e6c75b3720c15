package mysql

import (
	"context"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"

	"braid/pkg/row"
)

// query is an event that holds SQL. It shares the event's memory.
type query struct {
	// schema is the connection's database.
	schema string
	text   []byte
	status []byte
}

func readQuery(e *event) (q query, err error) {
	in := cursor{rest: e.body}
	in.next(8) // the thread, and how long it took
	schemaSize, _, statusSize := in.uint(1), in.uint(2), in.uint(2)
	if e.kind == replication.EXECUTE_LOAD_QUERY_EVENT {
		in.next(13) // about the file
	}
	q.status, q.schema = in.next(int(statusSize)), row.Borrow(in.next(int(schemaSize)))
	in.next(1)
	q.text = in.rest
	return q, in.err()
}

// dialect returns the connection's sql_mode and its collation, or 0. They are among the first of the status variables.
func (q query) dialect() (mode uint64, collation int) {
	const flags, sqlMode, increments, charsets, catalogName = 0, 1, 3, 4, 6
	for in := (cursor{rest: q.status}); len(in.rest) > 0; {
		switch in.uint(1) {
		case flags, increments:
			in.next(4)
		case sqlMode:
			mode = in.uint(8)
		case catalogName:
			in.next(int(in.uint(1)))
		case charsets:
			return mode, int(in.uint(2))
		default:
			return mode, 0
		}
	}
	return mode, 0
}

// lexer returns the words of a query.
func (d *decoder) lexer(ctx context.Context, q query) (*lexer, error) {
	const ansiQuotes, noBackslashEscapes = 1 << 2, 1 << 20
	mode, collation := q.dialect()
	l := &lexer{rest: row.Borrow(q.text), escapes: mode&noBackslashEscapes == 0, ansiQuotes: mode&ansiQuotes != 0}
	if collation == 0 || isASCII(q.text) {
		return l, nil
	}
	name, err := d.charsets.nameOf(ctx, collation)
	if err != nil {
		return nil, err
	}
	set, err := d.charsets.get(ctx, name)
	if err == nil {
		l.rest = set.decodeLoosely(q.text)
	}
	return l, err
}

func (d *decoder) query(ctx context.Context, e *event) error {
	q, err := readQuery(e)
	if err != nil {
		return err
	}
	// The server spells these itself.
	switch text := row.Borrow(q.text); {
	case text == "BEGIN":
		d.begun = true
	case text == "COMMIT":
		d.open = false
	case text == "ROLLBACK", strings.HasPrefix(text, "ROLLBACK TO "):
		// The rows stay in the log when the transaction has also done something that cannot be undone.
		for _, table := range d.written {
			d.affect(table, replaced, "a transaction rolled back changes that were in the log")
		}
		d.open = d.open && text != "ROLLBACK"
	default:
		words, err := d.lexer(ctx, q)
		if err != nil {
			return err
		}
		judge(&statement{catalog: d.catalog, lexer: words, schema: q.schema, affect: d.affect}, d.begun)
		d.open = d.open && d.begun
	}
	return nil
}
