package mysql

import "errors"

var errMalformed = errors.New("the server sent a malformed binary log event")

// cursor reads an event. Past its end it gives nothing, or zeros, and sets failed.
type cursor struct {
	rest   []byte
	failed bool
}

func (c *cursor) fail() { c.rest, c.failed = nil, true }

func (c *cursor) next(n int) []byte {
	if uint(n) > uint(len(c.rest)) {
		c.fail()
		return nil
	}
	taken := c.rest[:n:n]
	c.rest = c.rest[n:]
	return taken
}

// uint reads n bytes, the lowest first.
func (c *cursor) uint(n int) uint64 { return littleEndian(c.next(n)) }

// packed reads the protocol's integer of one to nine bytes.
func (c *cursor) packed() int {
	switch first := c.uint(1); first {
	case 0xfc:
		return int(c.uint(2))
	case 0xfd:
		return int(c.uint(3))
	case 0xfe:
		return int(c.uint(8) & (1<<62 - 1))
	default:
		return int(first)
	}
}

// sized reads bytes that follow their packed count.
func (c *cursor) sized() []byte { return c.next(c.packed()) }

func (c *cursor) err() error {
	if c.failed {
		return errMalformed
	}
	return nil
}

func littleEndian(b []byte) (n uint64) {
	for i := len(b) - 1; i >= 0; i-- {
		n = n<<8 | uint64(b[i])
	}
	return n
}

func bigEndian(b []byte) (n uint64) {
	for _, c := range b {
		n = n<<8 | uint64(c)
	}
	return n
}

// bitmap counts from the lowest bit of its first byte.
type bitmap []byte

func (c *cursor) bitmap(bits int) bitmap { return c.next((bits + 7) / 8) }

func (b bitmap) has(i int) bool { return i/8 < len(b) && b[i/8]>>(i%8)&1 != 0 }
