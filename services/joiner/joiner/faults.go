package joiner

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"

	"braid/pkg/bus"
	"braid/pkg/deadletter"
	"braid/pkg/format"
	"braid/pkg/join"
	"braid/pkg/plan"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// maxFaults is well above the limit on letters, since a replay meets faults that later records mend.
const maxFaults = 50 * deadletter.MaxLetters

// The first byte of a letter's ID says what failed.
const (
	recordID = 'i' // the input's number, a colon, the record's key
	rootID   = 'r' // the engine's id of a root
	streamID = 's' // the partition, offset and topic id of a stream's record
)

// faults tracks the records of tables that cannot be read, and the roots that
// cannot be rendered. They are kept in the state, so that they follow the inputs
// exactly through any replay; the dead letters are then made to match.
type faults struct {
	worker *worker
	box    *deadletter.Box
	// standing holds the IDs of the faults in the state, and changed those whose letters may not match.
	standing, changed map[string]bool
	// incomplete says that some records may lack a column, as those from before the column was captured do.
	incomplete bool
	// oversized is the value that the root being rendered could not write.
	oversized []byte
	id        []byte
}

// fault is a letter as the state keeps it.
type fault struct {
	deadletter.Letter
	Value []byte `json:"value"`
	// Lookup says that every replica has this fault, and shard 0's holder parks it.
	Lookup bool `json:"lookup"`
}

func (w *worker) openFaults(ctx context.Context) (err error) {
	f := &w.faults
	*f = faults{worker: w, standing: map[string]bool{}, changed: map[string]bool{}}
	if f.box, err = deadletter.Open(ctx, w.task); err != nil {
		return err
	}
	var lost [][]byte
	for key, value := range w.state.Notes().Scan([]byte(faultNote)) {
		var stored fault
		if err := json.Unmarshal(value, &stored); err != nil {
			return err
		}
		if id := string(stored.ID); stored.Lookup || slices.Contains(w.state.Kept(), stored.Shard) {
			f.standing[id], f.changed[id] = true, true
		} else {
			lost = append(lost, key)
		}
	}
	for _, key := range lost {
		w.state.Notes().Delete(key)
	}
	for _, l := range f.box.Letters() {
		if l.ID[0] != streamID {
			f.changed[string(l.ID)] = !f.standing[string(l.ID)]
		}
	}
	return f.requireComplete(nil)
}

// noteRecord takes the outcome of decoding a table's record.
func (f *faults) noteRecord(in *input, r *bus.Record, c join.Change, err error) {
	if err == nil && len(f.standing) == 0 && !f.incomplete {
		return
	}
	f.id = append(append(strconv.AppendInt(append(f.id[:0], recordID), int64(in.number), 10), ':'), r.Key...)
	notes := f.worker.state.Notes()
	if _, lacks := errors.AsType[*format.MissingColumnError](err); lacks {
		f.incomplete = true
		notes.Set(append([]byte(incompleteNote), f.id...), row.Append(nil, row.NewInt(row.Int32, int64(r.ID)), row.NewString(row.Text, problem.As(err).What)))
		return
	}
	if f.incomplete {
		notes.Delete(append([]byte(incompleteNote), f.id...))
	}
	if err == nil {
		f.clear()
		return
	}
	f.set(fault{Letter: letterOf(in, r, c, err), Value: r.Value, Lookup: in.Role == plan.Lookup})
}

func letterOf(in *input, r *bus.Record, c join.Change, err error) deadletter.Letter {
	key := strconv.Quote(string(r.Key[:min(len(r.Key), 100)]))
	if len(in.Key) > 0 && len(c.Row) >= len(in.Key) {
		key = c.Row[:len(in.Key)].String()
	}
	return deadletter.Letter{
		Shard: c.Shard, Key: key, Problem: problem.From(err, "view.failed"),
		Topic: r.Topic, Partition: r.ID, Offset: r.Offset, RecordKey: r.Key, Value: r.Value,
	}
}

// noteRoot takes the outcome of rendering a root.
func (f *faults) noteRoot(id string, shard int32, root row.Row, err error) {
	if err == nil && len(f.standing) == 0 {
		return
	}
	if f.id = append(append(f.id[:0], rootID), id...); err == nil {
		f.clear()
		return
	}
	in := f.worker.inputs[0]
	columns := slices.Concat(in.Key, in.Columns)[:len(root)]
	value := f.oversized
	if f.oversized = nil; value == nil {
		value = row.AppendObject(nil, columns, root)
	}
	f.set(fault{Value: value, Letter: deadletter.Letter{
		Shard: shard, Key: root[:min(len(root), len(in.Key))].String(), Problem: problem.From(err, "view.failed"),
		Topic: f.worker.view.Topic().Name, Partition: bus.ByKey,
	}})
}

func (f *faults) set(stored fault) {
	stored.ID = f.id
	if f.standing[string(f.id)], f.changed[string(f.id)] = true, true; len(f.standing) > maxFaults {
		f.worker.fail(deadletter.TooMany(stored.Letter))
	}
	value, err := json.Marshal(stored)
	f.worker.fail(err)
	f.worker.state.Notes().Set(append([]byte(faultNote), f.id...), value)
}

func (f *faults) clear() {
	if f.standing[string(f.id)] {
		delete(f.standing, string(f.id))
		f.changed[string(f.id)] = true
		f.worker.state.Notes().Delete(append([]byte(faultNote), f.id...))
	}
}

// letters returns the records that make the dead letters match the faults, or the problem if the stage must stop.
func (f *faults) letters() ([]bus.Record, error) {
	for id, differs := range f.changed {
		value, found := f.worker.state.Notes().Get([]byte(faultNote + id))
		if !found {
			f.box.Clear([]byte(id))
			continue
		}
		var stored fault
		if err := json.Unmarshal(value, &stored); err != nil {
			return nil, err
		}
		if stored.Letter.Value = stored.Value; differs && f.worker.state.Shards[stored.Shard] != nil {
			if err := f.box.Park(stored.Letter); err != nil {
				return nil, err
			}
		}
	}
	clear(f.changed)
	return f.box.Take(), nil
}

// requireComplete makes incomplete exact, and returns a problem if the latest record of some key of these inputs lacks a column.
func (f *faults) requireComplete(inputs []*input) error {
	f.incomplete = f.firstIncomplete(f.worker.inputs) != nil
	return f.firstIncomplete(inputs)
}

func (f *faults) firstIncomplete(inputs []*input) error {
	for _, in := range inputs {
		prefix := incompleteNote + string(rune(recordID)) + strconv.Itoa(in.number) + ":"
		for _, value := range f.worker.state.Notes().Scan([]byte(prefix)) {
			note := row.Decode(nil, value)
			if _, mine := in.offsets[int32(note[0].Int())]; mine {
				return problem.New("view.missing_column", "topic %s: %s", in.topic.Name, note[1].Str()).
					WithFix("run `braid snapshot` for that table, or take the column out of view %s", f.worker.view.Name)
			}
		}
	}
	return nil
}
