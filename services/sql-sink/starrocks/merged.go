package starrocks

import (
	"bytes"

	"github.com/cespare/xxhash/v2"
	"github.com/go-faster/jx"

	"braid/pkg/sink"
)

var _ sink.Merger = (*target)(nil)

// role is what a column of a merged row can be compared with.
type role uint8

const (
	uncompared role = iota
	keyPart
	summed
	replaced
)

func (m *mapping) roleOf(c *column) role {
	switch {
	case c.key:
		return keyPart
	case c.merge == "SUM" && (c.class == integer || c.class == decimal):
		return summed
	case (c.merge == "REPLACE" || !m.aggregate) && c.class != nested:
		return replaced
	}
	return uncompared
}

func (t *target) Merging() (split func(row []byte) sink.Merged, leftOut []string) {
	m := t.mapping.Load()
	if m.duplicate {
		return nil, nil
	}
	roles, weights := make([]role, len(m.fields)), make([]uint64, len(m.fields))
	for i, f := range m.fields {
		// Weights keep one column's error from making up for another's. An odd one loses no bit.
		if roles[i], weights[i] = m.roleOf(&f.column), xxhash.Sum64String(f.name)|1; roles[i] == uncompared {
			leftOut = append(leftOut, f.name)
		}
	}
	var in jx.Decoder
	var key, rest []byte
	return func(row []byte) (merged sink.Merged) {
		key, rest = key[:0], rest[:0]
		for i := range m.fields {
			row = row[min(len(row), 1+len(m.fields[i].member)):]
			in.ResetBytes(row)
			value, _ := in.Raw() // the codec wrote it
			switch row = row[len(value):]; roles[i] {
			case keyPart:
				key = append(append(key, value...), ',')
			case replaced:
				rest = append(append(rest, value...), ',')
			case summed:
				merged.Sum += weights[i] * lowBits(value)
			}
		}
		merged.Key, merged.Rest = max(1, xxhash.Sum64(key)), xxhash.Sum64(rest)
		return merged
	}, leftOut
}

// lowBits returns the last 64 bits of a number's digits, which are at its column's scale. NULL gives 0.
func lowBits(number []byte) (n uint64) {
	for _, c := range number {
		if c >= '0' && c <= '9' {
			n = n*10 + uint64(c-'0')
		}
	}
	if bytes.IndexByte(number, '-') >= 0 {
		return -n
	}
	return n
}
