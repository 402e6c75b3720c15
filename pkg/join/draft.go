package join

import (
	"bytes"
	"slices"
	"unsafe"

	"braid/pkg/plan"
	"braid/pkg/row"
)

// draft is one rendering: it is the plan.Reader, and notes what is read and emitted.
type draft struct {
	engine   *Engine
	renderer plan.Renderer
	shape    uint64
	// emit is d.add, bound once.
	emit func(key, value row.Row)

	root    string
	reads   [][]byte
	outputs []output
	// arena and values back all that the rendering reads and emits.
	arena  []byte
	values row.Row
}

// keptScratch is the most scratch space that outlives an unusually large rendering.
const keptScratch = 4 << 20

const valueBytes = int(unsafe.Sizeof(row.Value{}))

func (d *draft) open(e *Engine) {
	d.engine, d.renderer, d.shape, d.emit = e, e.stage.NewRenderer(), ShapeHash(e.stage.Schema.Columns), d.add
}

func (d *draft) release() { d.reads, d.outputs, d.arena, d.values = nil, nil, nil, nil }

func (d *draft) reset(root string) {
	if cap(d.arena)+cap(d.values)*valueBytes > keptScratch {
		d.release()
	}
	d.root, d.reads, d.outputs, d.arena, d.values = root, d.reads[:0], d.outputs[:0], d.arena[:0], d.values[:0]
}

// decode returns encoded values, which last until reset.
func (d *draft) decode(encoded []byte) row.Row {
	start := len(d.values)
	d.values = row.Decode(d.values, encoded)
	return slices.Clip(d.values[start:])
}

func (d *draft) encode(r row.Row) []byte {
	start := len(d.arena)
	d.arena = row.Append(d.arena, r...)
	return d.arena[start:]
}

func (d *draft) add(key, value row.Row) {
	o := output{key: d.encode(key), value: d.encode(value)}
	o.hash = hashOf(o.value, d.shape)
	d.outputs = append(d.outputs, o)
}

func (d *draft) Find(dst []row.Row, input, index int, key []byte) []row.Row {
	start := len(d.arena)
	d.arena = append(appendProbe(d.arena, input, index), key...)
	probe := d.arena[start:]
	d.reads = append(d.reads, probe)

	in := &d.engine.stage.Inputs[input]
	width := len(in.Key) + len(in.Columns)
	for values := d.decode(d.engine.lookups.find(probe, index)); len(values) > 0; values = values[width:] {
		dst = append(dst, values[:width:width])
	}
	return dst
}

func (d *draft) Group(input int) plan.Group { return d.engine.group(d.root, input) }

// readList returns the probes as a sorted list without repeats.
func (d *draft) readList() []byte {
	slices.SortFunc(d.reads, bytes.Compare)
	start := len(d.arena)
	for _, probe := range slices.CompactFunc(d.reads, bytes.Equal) {
		d.arena = appendItem(d.arena, probe)
	}
	return d.arena[start:]
}
