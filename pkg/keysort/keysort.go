// Package keysort sorts many items by keys of bytes, faster than comparing them does.
package keysort

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
)

// Sort orders numbers by their keys, and those with equal keys by themselves.
// It goes through the keys four bytes at a time, and so reads each only a few times.
func Sort(numbers []uint32, key func(uint32) []byte) {
	if len(numbers) < 2 {
		return
	}
	// An item is four bytes of a key, and then its number.
	room := make([]uint64, 2*len(numbers))
	items, spare := room[:len(numbers)], room[len(numbers):]
	for i, n := range numbers {
		items[i] = uint64(n)
	}
	sortFrom(0, items, spare, key)
	for i, item := range items {
		numbers[i] = uint32(item)
	}
}

// sortFrom sorts items whose keys, padded with zeros, agree before depth.
func sortFrom(depth int, items, spare []uint64, key func(uint32) []byte) {
	longest := 0
	for i, item := range items {
		k := key(uint32(item))
		longest = max(longest, len(k))
		var head [4]byte
		if len(k) >= depth+len(head) {
			head = [4]byte(k[depth:])
		} else if len(k) > depth {
			copy(head[:], k[depth:])
		}
		items[i] = uint64(binary.BigEndian.Uint32(head[:]))<<32 | uint64(uint32(item))
	}
	if longest <= depth {
		sortByComparing(items, key)
		return
	}
	sortHeads(items, spare[:len(items)])
	for len(items) > 0 {
		tied := 1
		for tied < len(items) && items[tied]>>32 == items[0]>>32 {
			tied++
		}
		if tied > 4 {
			sortFrom(depth+4, items[:tied], spare, key)
		} else if tied > 1 {
			sortByComparing(items[:tied], key)
		}
		items = items[tied:]
	}
}

func sortByComparing(items []uint64, key func(uint32) []byte) {
	slices.SortFunc(items, func(a, b uint64) int {
		return cmp.Or(bytes.Compare(key(uint32(a)), key(uint32(b))), cmp.Compare(a, b))
	})
}

// sortHeads sorts by the upper half of each item, with a radix pass for each byte that varies.
func sortHeads(items, spare []uint64) {
	if len(items) < 128 {
		slices.Sort(items)
		return
	}
	var varying uint64
	for _, item := range items {
		varying |= item ^ items[0]
	}
	from, to := items, spare
	for shift := 32; shift < 64; shift += 8 {
		if byte(varying>>shift) == 0 {
			continue
		}
		var starts [256]uint32
		for _, item := range from {
			starts[byte(item>>shift)]++
		}
		var sum uint32
		for i, count := range starts {
			starts[i], sum = sum, sum+count
		}
		for _, item := range from {
			start := &starts[byte(item>>shift)]
			to[*start] = item
			*start++
		}
		from, to = to, from
	}
	copy(items, from)
}
