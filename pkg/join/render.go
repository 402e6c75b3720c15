package join

import (
	"bytes"
	"slices"
	"sync"

	"braid/pkg/plan"
	"braid/pkg/row"
)

// Output takes a batch's records. What it is given is good only during the call.
type Output interface {
	// Put writes a record. An error says that it cannot be carried, and fails its root.
	Put(key, value row.Row, trace string) error
	// Delete writes a tombstone for a key that Put took.
	Delete(key row.Row, trace string)
	// Rendered reports on every root, by an id that stays the same for its key.
	// After an error, the records that the root had before stay as they are.
	// r is nil for a root that no longer exists.
	Rendered(id string, shard int32, r row.Row, err error)
	// Full reports whether the remaining roots should wait in the backlog.
	Full() bool
}

// Render ends a batch by rendering its roots. The caller must discard the records if it fails.
func (e *Engine) Render(out Output) error {
	if err := e.updateGroups(); err != nil {
		return err
	}
	marks, spilled := sync.OnceValue(e.backlog.marks), false
	mark := func(root string) {
		if marks() != nil {
			e.key = append(append(e.key[:0], marks()...), root...)
			e.store.SetBlind(e.key, nil)
		}
	}
	for root, rest := []byte(nil), e.dirty.passing; len(rest) > 0; {
		root, rest = cutItem(rest)
		mark(row.Borrow(root))
	}
	for i, place := range e.dirty.sorted() {
		p := &e.dirty.roots[place]
		spilled = spilled || out == nil || i > 0 && out.Full()
		later := spilled || e.dirty.defers(p)
		if later {
			mark(p.root)
		}
		if later && !p.changed && p.restored == nil {
			continue
		}
		e.key = append(append(e.key[:0], rootSpace), p.root...)
		e.stored, _ = e.store.Get(e.stored[:0], e.key)
		r := parseRecord(e.stored)
		if p.changed {
			r.exists, r.row = p.exists, p.row
		}
		if p.restored != nil {
			r.outputs = withRestored(r.outputs, p.restored)
		}
		if !later {
			e.backlog.young = false
			e.render(p, &r, out)
		}
		// A root that is gone keeps its record until the Output has heard of that.
		e.save(p.root, &r, !later && r.empty())
	}
	e.dirty.reset()
	e.backlog.rendered(spilled)
	return e.store.Err()
}

// Hold ends a batch without output: its roots wait in the backlog.
func (e *Engine) Hold() error { return e.Render(nil) }

func (e *Engine) render(p *pending, r *record, out Output) {
	d := &e.draft
	d.reset(p.root)
	var root row.Row
	var failure error
	if r.exists {
		root = d.decode(r.row)
		failure = d.renderer.Render(root, d, d.emit)
	}
	if failure == nil {
		slices.SortFunc(d.outputs, compareOutputs)
		e.value = mergeOutputs(e.value[:0], r.outputs, d.outputs, func(was, now output, _ bool) output {
			switch now.hash {
			case was.hash:
			case absent:
				out.Delete(d.decode(was.key), p.trace)
			default:
				if err := out.Put(d.decode(now.key), d.decode(now.value), p.trace); err != nil {
					failure = err
					return was
				}
			}
			return now
		})
		start := len(d.arena)
		d.arena = append(d.arena, e.value...)
		r.outputs = d.arena[start:]
	}
	// A group that shows nothing and reads nothing is brought back by its next member.
	if e.stage.Inputs[0].Role == plan.Members && failure == nil && len(r.outputs)+len(d.reads) == 0 {
		r.exists = false
	}
	reads := d.readList()
	e.moveReads(p.root, r.reads, reads)
	r.reads = reads
	out.Rendered(p.root, shardOf([]byte(p.root[:4])), root, failure)
}

// save writes a root's record, or with gone removes it, unless that is what is stored.
func (e *Engine) save(root string, r *record, gone bool) {
	e.key = append(append(e.key[:0], rootSpace), root...)
	if gone {
		if len(e.stored) > 0 {
			e.store.DeleteBlind(e.key)
		}
	} else if e.value = r.append(e.value[:0]); !bytes.Equal(e.value, e.stored) {
		e.store.SetBlind(e.key, e.value)
	}
}

// moveReads makes a root a reader of the probes in one sorted list, in place of those in another.
func (e *Engine) moveReads(root string, was, now []byte) {
	key := func(probe []byte) []byte {
		e.key = append(append(append(e.key[:0], readerSpace), probe...), root...)
		return e.key
	}
	for len(was) > 0 || len(now) > 0 {
		var old, fresh, wasRest, nowRest []byte
		if len(was) > 0 {
			old, wasRest = cutItem(was)
		}
		if len(now) > 0 {
			fresh, nowRest = cutItem(now)
		}
		switch order := bytes.Compare(old, fresh); {
		case order == 0:
			was, now = wasRest, nowRest
		case fresh == nil || old != nil && order < 0:
			e.store.DeleteBlind(key(old))
			was = wasRest
		default:
			e.store.SetBlind(key(fresh), nil)
			now, e.backlog.noReaders = nowRest, false
		}
	}
}
