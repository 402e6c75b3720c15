package mysql

import (
	"context"
	"encoding/json"
	"testing"
	"unicode/utf8"

	"github.com/go-mysql-org/go-mysql/replication"

	"braid/pkg/row"
)

func FuzzBinaryLog(f *testing.F) {
	f.Add(compressedInsert(1))
	f.Add([]byte("\x09\x00\x00\x00\xff\xd4\x04#HY000"))
	f.Fuzz(func(_ *testing.T, packets []byte) { _, _ = decodeAll(position{}, packets) })
}

// FuzzEvents gets past the checksums.
func FuzzEvents(f *testing.F) {
	f.Add([]byte(itemsMap), byte(replication.WRITE_ROWS_EVENTv2), []byte(itemsRows))
	f.Add([]byte(itemsMap), byte(replication.PARTIAL_UPDATE_ROWS_EVENT), []byte(itemsRows))
	f.Add([]byte(itemsMap), byte(replication.QUERY_EVENT), []byte(queryBody("DELETE FROM é")))
	f.Add([]byte(itemsMap), byte(replication.GTID_EVENT), []byte(gtidBody(1)))
	f.Add([]byte(itemsMap), byte(replication.GTID_TAGGED_LOG_EVENT), []byte{2})
	f.Fuzz(func(_ *testing.T, tableMap []byte, kind byte, body []byte) {
		d := newDecoder(testCatalog(), position{}, func(int) {})
		for _, e := range []event{
			{kind: replication.GTID_EVENT, body: []byte(gtidBody(1))}, {kind: beginEvent},
			{kind: replication.TABLE_MAP_EVENT, body: tableMap}, {kind: replication.EventType(kind), body: body}, {kind: replication.XID_EVENT},
		} {
			if xaStep(&e); d.decode(context.Background(), &e, place{}) != nil {
				return
			}
		}
	})
}

func FuzzLogValue(f *testing.F) {
	f.Add(typeDecimal, []byte{10, 2}, []byte("\x80\x00\x00\x13\x5a"))
	f.Add(typeDecimal, []byte{65, 30}, make([]byte, 30))
	f.Add(typeTime, []byte{2}, []byte("\x7f\xff\xff\xff"))
	f.Add(typeDatetime, []byte{0}, []byte("\x99\xb2\xba\xc0\x00"))
	f.Add(typeChar, []byte{typeSet, 1}, []byte{3})
	f.Add(typeVarchar, []byte{9, 0}, []byte("\x04\xd8\x3d\xde\x42"))
	f.Add(typeJSON, []byte{1}, []byte("\x0d\x00\x01\x00\x0c\x00\x0b\x00\x01\x00\x05\x01\x00a"))
	f.Add(typeJSON, []byte{1}, []byte("\x08\x02\x01\x00\x07\x00\x02\x00\x00"))
	f.Fuzz(func(t *testing.T, code byte, details, data []byte) {
		column := field{sqlType: sqlType{charsetName: "utf16", labels: []string{"a", "b"}}}
		if !column.readType(code, &cursor{rest: details}) || new(charsets).prepare(context.Background(), &column.sqlType) != nil {
			return
		}
		in := cursor{rest: data}
		raw := column.take(&in)
		if in.failed {
			return
		}
		v, ok := column.fromLog(raw, &memory{})
		if ok && (v.Kind() != column.kind || v.Kind() == row.JSON && !json.Valid([]byte(v.Str())) || v.Kind() == row.Text && !utf8.ValidString(v.Str())) {
			t.Errorf("type %d gave the %s %q", code, v.Kind(), v)
		}
		column.fromQuery(raw, &memory{})
	})
}

func FuzzStatement(f *testing.F) {
	for sql := range definitions {
		f.Add(sql)
	}
	f.Add(`enum('a''b','c\\d\`)
	f.Fuzz(func(_ *testing.T, sql string) {
		effectOf(testCatalog(), "shop", sql, true)
		parseLabels(sql)
	})
}

func FuzzPosition(f *testing.F) {
	f.Add((&position{done: gtidSet{{gtid{number: 1}, 5}}}).appendTo(nil))
	f.Fuzz(func(t *testing.T, stored []byte) {
		if at, err := parsePosition(stored); err == nil && string(at.appendTo(nil)) != string(stored) {
			t.Errorf("%x came back as %x", stored, at.appendTo(nil))
		}
	})
}
