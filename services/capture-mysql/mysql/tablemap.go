package mysql

import (
	"fmt"

	"braid/pkg/capture"
)

// tableMap is the log's own description of a table, which comes before its rows in every transaction.
type tableMap struct {
	name   capture.TableName
	fields []field
	// described says that the fields have their names, character sets and labels.
	described bool
}

// field is a column in the log.
type field struct {
	sqlType
	name      string
	collation int
	// A value has width bytes, or else follows a count of countWidth bytes.
	width, countWidth int
}

func (f *field) take(in *cursor) []byte {
	if f.countWidth > 0 {
		return in.next(int(in.uint(f.countWidth)))
	}
	return in.next(f.width)
}

// readTableName reads the start of a table map that follows its id and flags.
func readTableName(in *cursor) capture.TableName {
	name := func() string {
		text := in.next(int(in.uint(1)))
		in.next(1) // a zero
		return string(text)
	}
	return capture.TableName{Schema: name(), Name: name()}
}

// The optional parts of a table map.
const (
	partSignedness     = 1
	partUsualCharset   = 2
	partCharsets       = 3
	partNames          = 4
	partSetLabels      = 5
	partEnumLabels     = 6
	partUsualOfLabels  = 10
	partLabelsCharsets = 11
)

// readFields reads the rest of a table map.
func (m *tableMap) readFields(in *cursor) error {
	codes := in.sized()
	details := cursor{rest: in.sized()}
	in.bitmap(len(codes)) // which may be NULL
	m.fields = make([]field, len(codes))
	for i, code := range codes {
		if !m.fields[i].readType(code, &details) {
			return fmt.Errorf("column %d of %s has type %d in the binary log, which Braid cannot read", i+1, m.name, code)
		}
	}
	for len(in.rest) > 0 {
		kind := in.uint(1)
		part := cursor{rest: in.sized()}
		if m.readPart(kind, &part); part.failed {
			in.fail()
		}
	}
	if details.failed || len(codes) == 0 {
		return errMalformed
	}
	return in.err()
}

func (m *tableMap) readPart(kind uint64, in *cursor) {
	switch kind {
	case partSignedness:
		numbers := m.where(func(f *field) bool {
			k := f.rowType().Kind
			return k.IsInt() || f.code == typeDecimal || f.code == typeFloat || f.code == typeDouble
		})
		signs := in.bitmap(len(numbers))
		for i, f := range numbers {
			f.unsigned = signs.has(i ^ 7) // the highest bit comes first
		}
	case partUsualCharset, partCharsets:
		readCollations(in, kind == partUsualCharset, m.where(func(f *field) bool { return f.isString() || f.code == typeVector }))
	case partUsualOfLabels, partLabelsCharsets:
		readCollations(in, kind == partUsualOfLabels, m.where((*field).isLabelled))
	case partNames:
		m.described = true
		for i := range m.fields {
			m.fields[i].name = string(in.sized())
		}
	case partSetLabels, partEnumLabels:
		for _, f := range m.where(func(f *field) bool { return f.isLabelled() && (f.code == typeSet) == (kind == partSetLabels) }) {
			for n := in.packed(); n > 0 && !in.failed; n-- {
				f.labels = append(f.labels, string(in.sized()))
			}
		}
	}
}

func (m *tableMap) where(wanted func(*field) bool) (found []*field) {
	for i := range m.fields {
		if wanted(&m.fields[i]) {
			found = append(found, &m.fields[i])
		}
	}
	return found
}

// readCollations reads one for each field, or the usual one and then the exceptions.
func readCollations(in *cursor, usual bool, fields []*field) {
	for i, f := range fields {
		if f.collation = fields[0].collation; i == 0 || !usual {
			f.collation = in.packed()
		}
	}
	for len(in.rest) > 0 {
		if i := in.packed(); i < len(fields) {
			fields[i].collation = in.packed()
		} else {
			in.fail()
		}
	}
}

var fixedWidths = map[byte]int{
	typeTiny: 1, typeShort: 2, typeMedium: 3, typeInt: 4, typeBig: 8, typeYear: 1, typeFloat: 4, typeDouble: 8,
	typeDate: 3, typeTime: 3, typeDatetime: 5, typeTimestamp: 4,
}

// readType reports whether it knows how long the type's values are.
func (f *field) readType(code byte, in *cursor) bool {
	f.code, f.width = code, fixedWidths[code]
	switch code {
	case typeFloat, typeDouble:
		in.next(1)
	case typeTime, typeDatetime, typeTimestamp:
		f.size = min(int(in.uint(1)), 6)
		f.width += (f.size + 1) / 2
	case typeDecimal:
		f.size, f.scale = int(in.uint(1)), int(in.uint(1))
		f.width = decimalBytes(f.size, f.scale)
	case typeBit:
		f.size = int(in.uint(1) + 8*in.uint(1))
		f.width = (f.size + 7) / 8
	case typeBlob, typeJSON, typeGeometry, typeVector:
		f.countWidth = int(in.uint(1))
	case typeVarchar:
		f.countWidth = 1 + min(int(in.uint(2))>>8, 1)
	case typeChar:
		// The first byte is the real type, with two bits of a long CHAR's size inverted in it.
		first, second := byte(in.uint(1)), int(in.uint(1))
		if first == typeEnum || first == typeSet {
			f.code, f.width = first, second
		} else {
			f.size = int(^first&0x30)<<4 | second
			f.countWidth = 1 + min(f.size>>8, 1)
		}
	}
	return f.width+f.countWidth > 0
}
