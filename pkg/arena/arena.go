// Package arena hands out slices of larger blocks, so that a row of a log costs no allocation of its own.
//
// Invariant: nothing is reused, so a slice is good for as long as it is kept.
package arena

// Of is an arena of Ts. It serves one goroutine.
type Of[T any] struct {
	// Block is the most that it allocates at once. Its first blocks are smaller.
	Block int
	free  []T
	size  int
}

// Take returns n zero values. It is never nil.
func (a *Of[T]) Take(n int) []T {
	if n > a.Block/4 {
		return make([]T, n)
	}
	if n > len(a.free) || a.free == nil {
		a.size = min(4*max(a.size, n), a.Block)
		a.free = make([]T, a.size)
	}
	taken := a.free[:n:n]
	a.free = a.free[n:]
	return taken
}

// Copy returns a copy of items.
func (a *Of[T]) Copy(items []T) []T { return append(a.Take(len(items))[:0], items...) }
