package format

import "braid/pkg/row"

func (t *Topic) hasBareKey() bool { return t.BareKey && len(t.Schema.Key) == 1 }

// described returns the node that a side's schema describes, given the record of its columns.
func (t *Topic) described(p part, record *node) *node {
	if p == keyPart && t.hasBareKey() {
		return record.fields[0].node
	}
	return record
}

// bared returns the syntax that writes a record's one value alone. For Avro that is the same bytes.
func bared(s syntax, of row.Type) syntax {
	switch w := s.(type) {
	case *jsonWriter:
		return &bareWriter{*w}
	case *avroWriter:
		if of.Kind == row.Bytes { // Confluent writes these without a length
			return plainWriter{}
		}
	}
	return s
}

// bareWriter is the syntax of a bare JSON key or value.
type bareWriter struct{ jsonWriter }

func (w *bareWriter) fields(dst []byte, n *node, r row.Row) ([]byte, int) {
	dst, ok := w.value(dst, n.fields[0].node, &r[0])
	if !ok {
		return dst, 0
	}
	return dst, allFit
}
