package mysql

import (
	"math/bits"

	"github.com/go-mysql-org/go-mysql/replication"
)

// witness names a transaction. A server that was restored uses its numbers again, but at other times.
type witness struct {
	gtid
	// micros is when it was first committed, on whichever server.
	micros uint64
}

// longestTag is the server's limit.
const longestTag = 32

// readWitness reads a GTID event.
func readWitness(e *event) (w witness, err error) {
	in := cursor{rest: e.body}
	if e.kind == replication.GTID_TAGGED_LOG_EVENT {
		w.readTagged(&in)
	} else {
		w.readPlain(&in)
	}
	if w.number <= 0 || len(w.tag) > longestTag {
		in.fail()
	}
	return w, in.err()
}

func (w *witness) readPlain(in *cursor) {
	// A replica sets this bit of its own time, and adds the first server's.
	const hasOriginal = 1 << 55
	in.next(1) // flags
	copy(w.server[:], in.next(len(w.server)))
	w.number = int64(in.uint(8))
	in.next(17) // its order among others
	if w.micros = in.uint(7); w.micros&hasOriginal != 0 {
		w.micros = in.uint(7)
	}
}

// readTagged reads numbered fields, which follow a version, a size and the last field that a reader must know.
func (w *witness) readTagged(in *cursor) {
	const server, number, tag, committed, firstCommitted = 1, 2, 3, 6, 7
	for range 3 {
		prefixed(in)
	}
	for field := prefixed(in); field <= firstCommitted && !in.failed; field = prefixed(in) {
		switch field {
		case server:
			for i := range w.server {
				w.server[i] = byte(prefixed(in))
			}
		case number:
			w.number = int64(prefixed(in) >> 1) // the lowest bit is the sign
		case tag:
			w.tag = string(in.next(int(prefixed(in))))
		case committed, firstCommitted:
			w.micros = prefixed(in)
		default:
			prefixed(in)
		}
	}
}

// prefixed reads an integer whose first byte has as many low bits set as there are further bytes.
func prefixed(in *cursor) uint64 {
	first := in.uint(1)
	more := bits.TrailingZeros8(^byte(first))
	if more == 8 {
		return in.uint(8)
	}
	return (in.uint(more)<<8 | first) >> (more + 1)
}
