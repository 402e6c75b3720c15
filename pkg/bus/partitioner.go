package bus

import "encoding/binary"

// PartitionOf returns the partition that Java's partitioner gives a key: its
// MurmurHash2, less the sign bit, modulo the count. The client does the same
// for ByKey, but does not export it.
func PartitionOf(key []byte, partitions int) int32 {
	const seed, mix = 0x9747b28c, 0x5bd1e995
	h := seed ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		k := binary.LittleEndian.Uint32(key) * mix
		h = h*mix ^ (k^k>>24)*mix
	}
	if len(key) > 0 {
		var tail [4]byte
		copy(tail[:], key)
		h = (h ^ binary.LittleEndian.Uint32(tail[:])) * mix
	}
	h = (h ^ h>>13) * mix
	return int32((h^h>>15)&0x7fffffff) % int32(partitions)
}
