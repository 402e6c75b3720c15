package format

import (
	"encoding/binary"
	"errors"
	"math"

	"braid/pkg/row"
)

var (
	errShort    = errors.New("it ends too soon")
	errBranch   = errors.New("it names a union branch or enum symbol that its schema lacks")
	errInflated = errors.New("it claims more values than it has bytes for")
	errTrailing = errors.New("it has bytes after its end")
)

// avroReader reads Avro's binary encoding. After a failure it goes on
// harmlessly, so that callers check err once for each column.
type avroReader struct {
	data []byte
	at   int
	err  error
	// budget is how many more values the record may hold. Some take no bytes.
	budget int64
	depth  int
}

func (r *avroReader) reset(data []byte) {
	*r = avroReader{data: data, budget: 16*int64(len(data)) + 1<<14}
}

func (r *avroReader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.at = len(r.data)
}

func (r *avroReader) long() int64 {
	var u uint64
	for at, shift := r.at, uint(0); at < len(r.data) && shift < 64; at, shift = at+1, shift+7 {
		b := r.data[at]
		if u |= uint64(b&0x7f) << shift; b < 0x80 {
			r.at = at + 1
			return int64(u>>1) ^ -int64(u&1)
		}
	}
	r.fail(errShort)
	return 0
}

func (r *avroReader) take(size int64) []byte {
	if uint64(size) > uint64(len(r.data)-r.at) {
		r.fail(errShort)
		return nil
	}
	r.at += int(size)
	return r.data[r.at-int(size) : r.at]
}

// branch returns the branch of a union that follows, or n itself if it is no union.
func (r *avroReader) branch(n *node) *node {
	if n.wire != wireUnion {
		return n
	}
	if i := r.long(); uint64(i) < uint64(len(n.branches)) && r.err == nil {
		return n.branches[i]
	}
	r.fail(errBranch)
	return nullNode
}

// spend charges for count values, and reports whether to read them.
func (r *avroReader) spend(count int64) bool {
	if count < 0 || count > r.budget {
		r.fail(errInflated)
	} else if r.depth > 2*maxDepth {
		r.fail(errTooDeep)
	}
	r.budget -= count
	return r.err == nil
}

// each calls read for each field of a record, or each item of an array or map, whose key it reads.
func (r *avroReader) each(n *node, read func(of *node, key []byte)) {
	r.depth++
	if n.wire != wireRecord {
		for count := r.block(); count > 0; count = r.block() {
			for ; count > 0 && r.err == nil; count-- {
				var key []byte
				if n.wire == wireMap {
					key = r.take(r.long())
				}
				read(n.elem, key)
			}
		}
	} else if r.spend(int64(len(n.fields))) {
		for i := range n.fields {
			read(n.fields[i].node, nil)
		}
	}
	r.depth--
}

func (r *avroReader) block() int64 {
	count := r.long()
	if count < 0 {
		count = -count
		r.long() // the block's size in bytes
	}
	if !r.spend(count) {
		return 0
	}
	return count
}

func (r *avroReader) skip(n *node) {
	switch n = r.branch(n); n.wire {
	case wireNull:
	case wireBool, wireInt, wireLong, wireEnum:
		r.long()
	case wireFloat:
		r.take(4)
	case wireDouble:
		r.take(8)
	case wireBytes, wireString:
		r.take(r.long())
	case wireFixed:
		r.take(int64(n.size))
	case wireRecursion:
		r.skip(n.elem)
	default:
		r.each(n, func(of *node, _ []byte) { r.skip(of) })
	}
}

// fields appends the values of a record's fields.
func (r *avroReader) fields(dst row.Row, n *node) (row.Row, error) {
	for i := range n.fields {
		var v row.Value
		if f := &n.fields[i]; f.unused {
			r.skip(f.node)
		} else {
			v = r.value(f.node)
		}
		if dst = append(dst, v); r.err != nil {
			return dst, inColumn(n.fields[i].name, r.err)
		}
	}
	return dst, nil
}

func (r *avroReader) value(n *node) (v row.Value) {
	if n.wire == wireUnion {
		if n.valueAt < 0 {
			return r.asJSON(r.branch(n))
		}
		n = r.branch(n)
	}
	ok := true
	switch n.wire {
	case wireBool:
		b := r.take(1)
		ok = len(b) == 1 && b[0] <= 1
		v = row.NewBool(ok && b[0] == 1)
	case wireInt, wireLong:
		v, ok = n.fromLong(r.long())
	case wireFloat:
		if b := r.take(4); b != nil {
			v = row.NewFloat(row.Float32, float64(math.Float32frombits(binary.LittleEndian.Uint32(b))))
		}
	case wireDouble:
		if b := r.take(8); b != nil {
			v = row.NewFloat(row.Float64, math.Float64frombits(binary.LittleEndian.Uint64(b)))
		}
	case wireString:
		var err error
		if v, err = fromString(&n.typ, row.Borrow(r.take(r.long()))); err != nil {
			r.fail(err)
		}
	case wireBytes:
		v, ok = n.fromBytes(r.take(r.long()))
	case wireFixed:
		v, ok = n.fromBytes(r.take(int64(n.size)))
	case wireEnum:
		if i := r.long(); uint64(i) < uint64(len(n.symbols)) {
			return row.NewString(row.Text, n.symbols[i])
		}
		r.fail(errBranch)
	case wireRecursion:
		return r.asJSON(n.elem)
	case wireMap:
		return r.mapAsJSON(n)
	case wireArray, wireRecord:
		if n.typ.Kind != row.Decimal {
			return r.list(n)
		}
		scale := r.long()
		v, ok = decimalFrom(r.take(r.long()), scale)
	}
	if !ok {
		r.fail(notA(&n.typ))
	}
	return v
}

func (r *avroReader) list(n *node) row.Value {
	var items []byte
	count := 0
	r.each(n, func(of *node, _ []byte) {
		items = row.Append(items, r.value(of))
		count++
	})
	return row.Packed(n.typ.Kind, count, items)
}

// asJSON reads a value for which a row has no type of its own.
func (r *avroReader) asJSON(n *node) row.Value {
	v := r.value(n)
	if v.IsNull() || r.err != nil {
		return row.Value{}
	}
	return jsonOf(&n.typ, v)
}

func (r *avroReader) mapAsJSON(n *node) row.Value {
	text := []byte{'{'}
	r.each(n, func(of *node, key []byte) {
		if v := r.value(of); r.err == nil {
			if len(text) > 1 {
				text = append(text, ',')
			}
			text = row.AppendJSON(append(row.AppendJSONString(text, row.Borrow(key)), ':'), &of.typ, v)
		}
	})
	v, err := fromString(&n.typ, row.Borrow(append(text, '}')))
	if err != nil {
		r.fail(err)
	}
	return v
}

func jsonOf(t *row.Type, v row.Value) row.Value {
	return row.NewString(row.JSON, row.Borrow(row.AppendJSON(nil, t, v)))
}
