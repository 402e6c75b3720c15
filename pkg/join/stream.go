package join

import (
	"cmp"

	"braid/pkg/plan"
	"braid/pkg/row"
)

// Stream renders one record of a Stream or Fold stage's root, against the
// lookups as they are now. It passes the results to put, and returns an error
// if the record cannot be carried: the caller then discards those results. A
// Fold's merged records come from put too, one for each change to a key.
func (e *Engine) Stream(shard int32, root row.Row, put func(key, value row.Row) error) error {
	d := &e.draft
	d.reset("")
	if err := d.renderer.Render(root, d, d.emit); err != nil {
		return err
	}
	// The merged values of this record, stored only once all of it is carried.
	var merged map[string][]byte
	for _, o := range d.outputs {
		key, value := d.decode(o.key), d.decode(o.value)
		if e.stage.Mode == plan.Fold {
			key = append(key[:len(e.stage.Schema.Key)-1], row.NewInt(row.Int32, int64(shard)))
			stored := string(e.foldKey(shard, key))
			old, found := merged[stored]
			if !found {
				old, found = e.store.Get(nil, []byte(stored))
			}
			if found {
				var err error
				if value, err = e.stage.Merge(d.decode(old), value); err != nil {
					return err
				}
			}
			if merged == nil {
				merged = map[string][]byte{}
			}
			merged[stored] = d.encode(value)
		}
		if err := put(key, value); err != nil {
			return err
		}
	}
	for key, value := range merged {
		e.store.Set([]byte(key), value)
	}
	return nil
}

// StreamNull is Stream for a record that has no value. put takes the key of each such record that follows from it.
func (e *Engine) StreamNull(key row.Row, put func(key row.Row) error) (err error) {
	if e.nulls == nil {
		return nil
	}
	failure := e.nulls.Render(key, nil, func(key, _ row.Row) { err = cmp.Or(err, put(key)) })
	return cmp.Or(failure, err)
}

func (e *Engine) foldKey(shard int32, key row.Row) []byte {
	e.key = row.AppendIdentity(appendShard(append(e.key[:0], foldSpace), shard), key...)
	return e.key
}
