package verify

import "bytes"

// cursor steps through the keys of several piles, each with its newest value. What it shows is good until the next step.
type cursor struct {
	// key is nil at the end.
	key, value []byte
	// heap has the readers that have entries left, the least key first and the newest among equals.
	heap    []agedReader
	readers []*pileReader
	last    []byte
	// deletes shows the keys that have an empty value.
	deletes bool
}

type agedReader struct {
	*pileReader
	age int
}

// merged returns a cursor at the first key of some piles, which go from oldest to newest.
func (d *disk) merged(piles []*pile, deletes bool) *cursor {
	c := &cursor{deletes: deletes}
	for i, p := range piles {
		r := d.open(p)
		if c.readers = append(c.readers, r); r.next() {
			c.heap = append(c.heap, agedReader{r, len(piles) - i})
		}
	}
	for i := len(c.heap)/2 - 1; i >= 0; i-- {
		c.sink(i)
	}
	c.show()
	return c
}

func (a agedReader) before(b agedReader) bool {
	order := bytes.Compare(a.key, b.key)
	return order < 0 || order == 0 && a.age < b.age
}

func (c *cursor) sink(i int) {
	for h := c.heap; 2*i+1 < len(h); {
		child := 2*i + 1
		if child+1 < len(h) && h[child+1].before(h[child]) {
			child++
		}
		if !h[child].before(h[i]) {
			return
		}
		h[i], h[child], i = h[child], h[i], child
	}
}

// pass moves every reader past the least key.
func (c *cursor) pass() {
	c.last = append(c.last[:0], c.heap[0].key...)
	for len(c.heap) > 0 && bytes.Equal(c.heap[0].key, c.last) {
		if n := len(c.heap) - 1; !c.heap[0].next() {
			c.heap[0], c.heap = c.heap[n], c.heap[:n]
		}
		c.sink(0)
	}
}

func (c *cursor) show() {
	for !c.deletes && len(c.heap) > 0 && len(c.heap[0].value) == 0 {
		c.pass()
	}
	if c.key, c.value = nil, nil; len(c.heap) > 0 {
		c.key, c.value = c.heap[0].key, c.heap[0].value
	}
}

func (c *cursor) next() {
	c.pass()
	c.show()
}

func (c *cursor) close() {
	for _, r := range c.readers {
		_ = r.file.Close() // it was only read
	}
}
