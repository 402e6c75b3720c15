package join

import (
	"bytes"
	"encoding/binary"
	"slices"

	"braid/pkg/store"
)

const (
	// inlineReaders is the most roots that changes to lookups and members add to their own batch. If there are more, they
	// all go to the backlog, where each is rendered once however many changes reach it, and in key order.
	inlineReaders = 1000
	// tracedReaders is how many of a change's roots carry its trace.
	tracedReaders = 10
)

// task is roots that have yet to be rendered: the ends of all keys with a prefix.
// Those are the readers of a probe, marks made for the task, or all roots.
type task struct {
	number uint64
	prefix []byte
	// next is where to go on in each shard, nil until the task has begun. It is not stored:
	// rendering a root again writes nothing.
	next [][]byte
}

// backlog is the stored queue of tasks, which lets fresh changes pass a large rewrite.
type backlog struct {
	store *store.Store
	tasks []task
	// last is the number of the latest task, and done that of the latest known to be rendered.
	last, done uint64
	// spill is the task that took the roots which a batch had no room for. They may come from any task before it.
	spill uint64
	// waiting holds the prefixes of the tasks that have not begun.
	waiting map[string]bool
	// noReaders spares a first load a search for each looked-up row.
	noReaders bool
	// young says that no stored root has been rendered, so that one task for them all serves in place of marks.
	young bool
}

func taskKey(space byte, number uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte{space}, number)
}

func (b *backlog) open(s *store.Store) {
	b.store, b.waiting, b.noReaders = s, map[string]bool{}, !s.Holds([]byte{readerSpace})
	b.young = !s.Holds([]byte{rootSpace})
	for key, prefix := range s.Scan([]byte{taskSpace}) {
		b.last = binary.BigEndian.Uint64(key[1:])
		b.tasks, b.waiting[string(prefix)] = append(b.tasks, task{number: b.last, prefix: bytes.Clone(prefix)}), true
	}
}

func (b *backlog) push(prefix []byte) {
	b.last++
	b.tasks = append(b.tasks, task{number: b.last, prefix: bytes.Clone(prefix)})
	b.waiting[string(prefix)] = true
	b.store.Set(taskKey(taskSpace, b.last), prefix)
}

// marks returns the prefix of a task of marks that has not begun, or nil if a task that has not begun will take every root.
func (b *backlog) marks() []byte {
	all := []byte{rootSpace}
	if b.young && !b.waiting[string(all)] {
		b.push(all)
	}
	if b.waiting[string(all)] {
		return nil
	}
	if prefix := taskKey(markSpace, b.last); b.waiting[string(prefix)] {
		return prefix
	}
	prefix := taskKey(markSpace, b.last+1)
	b.push(prefix)
	return prefix
}

// markReaders sees to it that every root which read a probe is rendered again.
func (e *Engine) markReaders(probe []byte, trace string) {
	e.key = append(append(e.key[:0], readerSpace), probe...)
	prefix := e.key
	if e.backlog.noReaders || e.backlog.waiting[string(prefix)] {
		return
	}
	count := 0
	for key := range e.store.Committed(prefix, nil) {
		if count++; count > inlineReaders {
			e.backlog.push(prefix)
			return
		} else if count > tracedReaders {
			trace = ""
		}
		e.dirty.pass(key[len(prefix):], trace)
	}
}

// Postpone leaves the batch's roots to the backlog, if more than most have changed themselves, and returns how many
// those are. Drain then gives them in key order. Traced ones stay, as the backlog keeps no traces. Call it just before Render.
func (e *Engine) Postpone(most int) (n int) {
	d := &e.dirty
	for i := range d.roots {
		if !d.roots[i].indirect && d.roots[i].trace == "" {
			n++
		}
	}
	if n <= most {
		return 0
	}
	d.postponed = true
	return n
}

// Backlog returns the number of the latest task, and the number up to which
// all are done. What was applied before a Commit is in the output once done
// has reached the latest of that time.
func (e *Engine) Backlog() (latest, done uint64) { return e.backlog.last, e.backlog.done }

// rendered ends a batch.
func (b *backlog) rendered(spilled bool) {
	if spilled {
		b.spill = b.last
	}
	drained := b.last
	if len(b.tasks) > 0 {
		drained = b.tasks[0].number - 1
	}
	if drained >= b.spill {
		b.done = drained
	}
}

// Drain moves up to n roots from the backlog into the batch. Call it at most once, just before Render.
// It takes from all shards alike, so that a sink meets each range of keys once.
func (e *Engine) Drain(n int) {
	for b := &e.backlog; len(b.tasks) > 0; b.tasks = b.tasks[1:] {
		t := &b.tasks[0]
		if t.next == nil {
			delete(b.waiting, string(t.prefix))
			b.young, t.next = false, e.firstOfEachShard(t.prefix)
		}
		for len(t.next) > 0 {
			if n == 0 {
				return
			}
			share := (n + len(t.next) - 1) / len(t.next)
			for i, from := range t.next {
				var taken int
				t.next[i], taken = e.take(t.prefix, from, min(share, n))
				n -= taken
			}
			t.next = slices.DeleteFunc(t.next, func(key []byte) bool { return key == nil })
		}
		if t.prefix[0] == markSpace {
			e.store.DeletePrefix(t.prefix)
		}
		e.store.Delete(taskKey(taskSpace, t.number))
	}
}

// firstOfEachShard returns the first key with the prefix for each shard that has any.
func (e *Engine) firstOfEachShard(prefix []byte) (keys [][]byte) {
	for from := prefix; from != nil; {
		rest := e.store.Committed(prefix, from)
		from = nil
		for key := range rest {
			keys, from = append(keys, bytes.Clone(key)), appendShard(bytes.Clone(prefix), shardOf(key[len(prefix):])+1)
			break
		}
	}
	return keys
}

// take adds up to n roots of one shard to the batch. next is the key after them, or nil.
func (e *Engine) take(prefix, from []byte, n int) (next []byte, taken int) {
	for key := range e.store.Committed(from[:len(prefix)+shardBytes], from) {
		if taken == n {
			return bytes.Clone(key), taken
		}
		e.dirty.add(key[len(prefix):], "")
		taken++
	}
	return nil, taken
}
