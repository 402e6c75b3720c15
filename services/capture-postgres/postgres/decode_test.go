package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgtype"

	"braid/pkg/capture"
	"braid/pkg/row"
)

// message joins the fields of a pgoutput message. A []any is a tuple, in which a rune is a kind without text.
func message(fields ...any) (m []byte) {
	for _, field := range fields {
		switch f := field.(type) {
		case rune:
			m = append(m, byte(f))
		case string:
			m = append(append(m, f...), 0)
		case []any:
			m = binary.BigEndian.AppendUint16(m, uint16(len(f)))
			for _, v := range f {
				if text, is := v.(string); is {
					m = append(binary.BigEndian.AppendUint32(append(m, 't'), uint32(len(text))), text...)
				} else {
					m = append(m, message(v)...)
				}
			}
		default:
			m, _ = binary.Append(m, binary.BigEndian, f)
		}
	}
	return m
}

// itemsCatalog takes every relation for a table of id, note and added.
type itemsCatalog struct{}

func (itemsCatalog) layoutOf(_ context.Context, m *pglogrepl.RelationMessage) (*layout, error) {
	columns := []row.Column{{Name: "id", Type: row.Of(row.Int32)}, {Name: "note", Type: row.Of(row.Text)}, {Name: "added", Type: row.Of(row.Int32)}}
	return newLayout(0, row.Schema{Key: columns[:1], Columns: columns}, false, m, nil), nil
}

const (
	items      = uint32(7)
	noModifier = ^uint32(0)
)

var transaction = [][]byte{
	message('B', uint64(100), uint64(0), uint32(9)),
	message('R', items, "public", "items", 'd', uint16(3), byte(0), "ignored", uint32(pgtype.TextOID), noModifier,
		byte(0), "note", uint32(pgtype.TextOID), noModifier, byte(1), "id", uint32(pgtype.Int4OID), noModifier),
	message('I', items, 'N', []any{"x", "", "1"}),
	message('U', items, 'N', []any{'n', 'u', "1"}),
	message('U', items, 'K', []any{'n', 'n', "1"}, 'N', []any{'n', 'u', "2"}),
	message('U', items, 'O', []any{'n', "large", "2"}, 'N', []any{'n', 'u', "2"}),
	message('I', items, 'N', []any{'n', 'n', "three"}),
	message('D', items, 'K', []any{'n', 'n', "2"}),
	message('T', uint32(1), byte(0), items),
	message('C', byte(0), uint64(100), uint64(120), uint64(0)),
}

func decodeFrom(t *testing.T, at position) (changes []capture.Change, spelled []string) {
	d := newDecoder(at, itemsCatalog{}, func(uint32) {})
	for _, m := range transaction {
		if err := d.decode(t.Context(), 50, m); err != nil {
			t.Fatal(err)
		}
		// A keepalive within a transaction says nothing about it.
		d.idleAt(60)
	}
	changes = slices.DeleteFunc(d.takeChanges(), func(c capture.Change) bool { return c.Kind == capture.Reshaped || c.Kind == capture.Progress })
	for _, c := range changes {
		spelled = append(spelled, fmt.Sprint(c.Kind, " ", []row.Value(c.Before), []row.Value(c.After), c.Unchanged, c.Unknown, c.Bad != nil))
	}
	return changes, spelled
}

func TestDecodeAndResumeAfterEachChange(t *testing.T) {
	want := []string{
		"1 [] [1  NULL] [] [2] false",
		"2 [] [1 NULL NULL] [1] [2] false",
		"2 [1 NULL NULL] [2 NULL NULL] [1] [2] false",
		"2 [2 large NULL] [2 large NULL] [] [2] false",
		"1 [] [three NULL NULL] [] [2] true",
		"3 [2 NULL NULL] [] [] [] false",
		"4 [] [] [] [] false",
	}
	changes, got := decodeFrom(t, position{lsn: 10})
	if !slices.Equal(got, want) {
		t.Fatalf("got %q\nwant %q", got, want)
	}
	for i, c := range changes {
		at, err := parsePosition(c.Position)
		if err != nil {
			t.Fatal(err)
		}
		if i == len(changes)-1 {
			if at != (position{lsn: 120, last: witness{commit: 100}}) {
				t.Errorf("the transaction ends at %+v", at)
			}
		} else if _, rest := decodeFrom(t, at); at.lsn != 10 || !slices.Equal(rest, want[i+1:]) {
			t.Errorf("from %+v: got %q", at, rest)
		}
	}
}

func TestAnotherHistoryIsNoticed(t *testing.T) {
	at := position{lsn: 150, last: witness{commit: 100}}
	if _, repeated := decodeFrom(t, at); len(repeated) > 0 {
		t.Errorf("the last transaction is passed on again: %q", repeated)
	}
	for _, c := range []struct {
		confirmed      pglogrepl.LSN
		commit, micros uint64
		rewound        bool
	}{{100, 100, 0, false}, {100, 100, 1, true}, {100, 160, 0, true}, {120, 130, 0, true}, {120, 150, 0, false}} {
		d := newDecoder(at, itemsCatalog{}, func(uint32) {})
		d.resume(c.confirmed)
		if err := d.decode(t.Context(), 50, message('B', c.commit, c.micros, uint32(9))); errors.Is(err, capture.ErrRewound) != c.rewound {
			t.Errorf("%+v: got %v", c, err)
		}
	}
	d := newDecoder(at, itemsCatalog{}, nil)
	if d.resume(90) != 100 || d.keepalive(100) != nil || !errors.Is(d.keepalive(101), capture.ErrRewound) {
		t.Error("a missing transaction goes unnoticed")
	}
}

func FuzzDecode(f *testing.F) {
	for _, m := range transaction {
		f.Add(transaction[1], m)
		f.Add(transaction[1], m[:len(m)-2])
	}
	f.Fuzz(func(t *testing.T, relation, m []byte) {
		d := newDecoder(position{}, itemsCatalog{}, func(uint32) {})
		if d.decode(t.Context(), 1, relation) != nil || d.decode(t.Context(), 2, m) != nil {
			return
		}
		for _, c := range d.takeChanges() {
			if len(c.Position) != positionSize || (c.Kind == capture.Insert || c.Kind == capture.Update) && len(c.After) != 3 {
				t.Fatalf("got %+v", c)
			}
		}
	})
}

func TestSnapshotAcrossTheWrapOfTransactionNumbers(t *testing.T) {
	s, err := parseSnapshot("4294967290:4294967300:4294967294,4294967299")
	if err != nil {
		t.Fatal(err)
	}
	for xid, want := range map[uint32]bool{4294967000: true, 4294967294: false, 4294967295: true, 3: false, 4: false, 900: false} {
		if s.shows(xid) != want {
			t.Errorf("shows(%d) is %v", xid, !want)
		}
	}
}

func TestEndOfTimeline(t *testing.T) {
	const history = "1\t0/3000158\tno recovery target specified\n\n3\t1/A0\tat restore point\n"
	for timeline, want := range map[uint32]pglogrepl.LSN{1: 0x3000158, 2: 0, 3: 1<<32 + 0xa0} {
		if got := endOfTimeline(history, timeline); got != want {
			t.Errorf("timeline %d ends at %s", timeline, got)
		}
	}
}
