package verify

// A batch of requests ends at either of these. A row's document may be several times its size.
const (
	batchItems = 5000
	batchBytes = 1 << 20
)

// batch gathers items for send.
type batch[T any] struct {
	send  func([]T) error
	items []T
	bytes int
}

func (b *batch[T]) add(item T, size int) error {
	if b.items, b.bytes = append(b.items, item), b.bytes+size; len(b.items) < batchItems && b.bytes < batchBytes {
		return nil
	}
	return b.finish(nil)
}

// finish sends what is left, unless gathering ended in an error.
func (b *batch[T]) finish(err error) error {
	items := b.items
	if b.items, b.bytes = nil, 0; err != nil || len(items) == 0 {
		return err
	}
	return b.send(items)
}
