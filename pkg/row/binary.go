package row

import "encoding/binary"

// A value's first byte is its kind and a flag for each part that follows.
const (
	kindMask  = 0x1f
	hasNumber = 0x20
	hasExtra  = 0x40
	hasString = 0x80
)

// Append adds the values in Braid's private, self-describing encoding, which
// is exact and compact. It is for local state, hashing, and topics that only Braid reads.
func Append(dst []byte, values ...Value) []byte {
	for i := range values {
		v := &values[i]
		head := len(dst)
		dst = append(dst, byte(v.kind))
		if v.n != 0 {
			dst[head] |= hasNumber
			dst = binary.AppendVarint(dst, v.n)
		}
		if v.x != 0 || v.zone != 0 {
			dst[head] |= hasExtra
			dst = binary.AppendVarint(dst, int64(v.zone)<<32|int64(uint32(v.x)))
		}
		if v.s != "" {
			dst[head] |= hasString
			dst = append(binary.AppendUvarint(dst, uint64(len(v.s))), v.s...)
		}
	}
	return dst
}

// Decode appends to dst all the values that Append wrote into src, and trusts
// src to be that. The values share src's memory.
func Decode(dst Row, src []byte) Row {
	for rest := Borrow(src); rest != ""; {
		var v Value
		v, rest = next(rest)
		dst = append(dst, v)
	}
	return dst
}

func next(s string) (Value, string) {
	head := s[0]
	s = s[1:]
	v := Value{tag: tag{kind: Kind(head & kindMask)}}
	var u uint64
	if head&hasNumber != 0 {
		u, s = uvarint(s)
		v.n = unzigzag(u)
	}
	if head&hasExtra != 0 {
		u, s = uvarint(s)
		v.zone, v.x = int16(unzigzag(u)>>32), int32(unzigzag(u))
	}
	if head&hasString != 0 {
		u, s = uvarint(s)
		v.s, s = s[:u], s[u:]
	}
	return v, s
}

func uvarint(s string) (u uint64, rest string) {
	for i := 0; ; i++ {
		u |= uint64(s[i]&0x7f) << (7 * i)
		if s[i] < 0x80 {
			return u, s[i+1:]
		}
	}
}

func unzigzag(u uint64) int64 { return int64(u>>1) ^ -int64(u&1) }
