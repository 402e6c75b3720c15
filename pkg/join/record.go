package join

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/cespare/xxhash/v2"

	"braid/pkg/row"
)

// record is what is stored for a root. Its parts stay encoded.
type record struct {
	// exists is false once the root row is deleted, or if only its output is known.
	exists bool
	row    []byte
	// reads is a sorted list of the probes of the last rendering.
	reads []byte
	// outputs is a list of keys, in order, each followed by its record's hash.
	outputs []byte
}

func parseRecord(b []byte) (r record) {
	if len(b) > 0 {
		r.exists = b[0] == 1
		r.row, b = cutItem(b[1:])
		r.reads, r.outputs = cutItem(b)
	}
	return r
}

func (r *record) append(dst []byte) []byte {
	var exists byte
	if r.exists {
		exists = 1
	}
	return append(appendItem(appendItem(append(dst, exists), r.row), r.reads), r.outputs...)
}

func (r *record) empty() bool { return !r.exists && len(r.outputs)+len(r.reads) == 0 }

// A list is items, each after its length.
func appendItem(list, item []byte) []byte {
	return append(binary.AppendUvarint(list, uint64(len(item))), item...)
}

func cutItem(list []byte) (item, rest []byte) {
	size, n := binary.Uvarint(list)
	return list[n : n+int(size)], list[n+int(size):]
}

// output is a record in the stage's topic.
type output struct {
	key  []byte
	hash uint64
	// value is set only while rendering.
	value []byte
}

// absent is the hash of a tombstone.
const absent = 0

func compareOutputs(a, b output) int { return bytes.Compare(a.key, b.key) }

func appendOutput(list []byte, o output) []byte {
	if o.hash == absent {
		return list
	}
	return binary.LittleEndian.AppendUint64(appendItem(list, o.key), o.hash)
}

func cutOutput(list []byte) (o output, rest []byte) {
	o.key, list = cutItem(list)
	o.hash = binary.LittleEndian.Uint64(list)
	return o, list[8:]
}

// mergeOutputs walks a stored list and a sorted slice together, and appends to
// dst what pick makes of each key. Where a side lacks the key, its hash is absent.
func mergeOutputs(dst, stored []byte, fresh []output, pick func(was, now output, inFresh bool) output) []byte {
	for len(stored) > 0 || len(fresh) > 0 {
		var was output
		var rest []byte
		order := 1
		if len(stored) > 0 {
			was, rest = cutOutput(stored)
			if order = -1; len(fresh) > 0 {
				order = compareOutputs(was, fresh[0])
			}
		}
		switch {
		case order < 0:
			dst, stored = appendOutput(dst, pick(was, output{key: was.key}, false)), rest
		case order > 0:
			dst, fresh = appendOutput(dst, pick(output{key: fresh[0].key}, fresh[0], true)), fresh[1:]
		default:
			dst, stored, fresh = appendOutput(dst, pick(was, fresh[0], true)), rest, fresh[1:]
		}
	}
	return dst
}

// withRestored returns a stored list as it is after the given records, in topic order.
func withRestored(stored []byte, restored []output) []byte {
	slices.Reverse(restored)
	slices.SortStableFunc(restored, compareOutputs)
	latest := slices.CompactFunc(restored, func(a, b output) bool { return compareOutputs(a, b) == 0 })
	return mergeOutputs(nil, stored, latest, func(was, now output, inFresh bool) output {
		if inFresh {
			return now
		}
		return was
	})
}

func hashOf(value []byte, shape uint64) uint64 { return max(1, xxhash.Sum64(value)^shape) }

// ShapeHash stands for the names in a value, which its encoding leaves out.
func ShapeHash(columns []row.Column) uint64 {
	var names []byte
	for _, c := range columns {
		t := &c.Type
		for t.Elem != nil {
			t = t.Elem
		}
		names = binary.AppendUvarint(appendItem(names, []byte(c.Name)), ShapeHash(t.Fields))
	}
	return xxhash.Sum64(names)
}
