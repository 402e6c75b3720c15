package verify

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"braid/pkg/api"
	"braid/pkg/row"
)

// A key gets busyRounds in which to match or hold still. More follow, up to maxRounds, only while some key has begun to hold still.
const (
	busyRounds = 3
	maxRounds  = 6
)

// side is a copy of a relation: a sink's target, or the relation's topic. It knows its rows by IDs of its own.
type side interface {
	// survey goes over the whole copy once, while writes go on, and passes on the ID of each row
	// that may differ, with its key if that is expected. It counts the expected rows.
	survey(ctx context.Context, suspect func(id, key []byte)) (int64, error)
	// ids returns the ID of each key.
	ids(ctx context.Context, keys [][]byte) ([][]byte, error)
	// compare sets the Difference of each suspect.
	compare(ctx context.Context, suspects []*suspect) error
}

// exam is one comparison of a copy with what is expected of it.
type exam struct {
	side
	// name is for people, and unit is that of a sink.
	name, unit string
	relation   *relation

	rows     int64
	suspects *shelf
	// open and confirmed count the suspects, and still those open ones that held still in the last round.
	open, confirmed, still int64
}

// The states of a suspect, in the order that it passes through them.
const (
	// restless: the key has moved in this round.
	restless = iota
	// calm: it has not moved since the last round ended.
	calm
	// differed: it differed in a round in which it had not moved, and has not moved since.
	differed
	// confirmed: it differed again in the next round. That round's flush would
	// have brought any change that was on its way at the first comparison.
	confirmed
)

// suspect is a key that has not been seen to match.
type suspect struct {
	*api.Difference
	state byte
	// key is empty if only the copy has the row. want is the expected value, or nil, during a comparison.
	id, key, want []byte
}

// text gives the key as a dead letter would.
func (s *suspect) text() string {
	if len(s.key) > 0 {
		return row.Decode(nil, s.key).String()
	}
	return strings.Trim(s.Key, `"`)
}

func (e *exam) save(s *suspect) {
	// Its strings are UTF-8, which is all that could fail.
	stored, _ := proto.MarshalOptions{}.MarshalAppend(protowire.AppendBytes([]byte{s.state}, s.key), s.Difference)
	e.suspects.set(s.id, stored)
}

func parseSuspect(id, stored []byte) (*suspect, error) {
	key, rest := cut(stored[1:])
	s := &suspect{Difference: &api.Difference{}, state: stored[0], id: bytes.Clone(id), key: bytes.Clone(key)}
	return s, proto.Unmarshal(rest, s.Difference)
}

func (e *exam) each(ctx context.Context, f func(*suspect) error) error {
	return e.suspects.each(ctx, func(id, stored []byte) error {
		s, err := parseSuspect(id, stored)
		if err != nil {
			return err
		}
		return f(s)
	})
}

// examine surveys the copies, and then runs rounds until each suspect has matched or is confirmed.
func (v *run) examine(ctx context.Context, exams []*exam) (err error) {
	for _, e := range exams {
		v.beginOver([]*relation{e.relation}, "comparing %s", e.name)
		e.suspects.drop()
		e.suspects, e.open, e.confirmed = v.disk.newShelf(), 0, 0
		if e.rows, err = e.survey(ctx, func(id, key []byte) {
			e.open++
			e.save(&suspect{state: calm, id: id, key: key})
		}); err != nil {
			return err
		}
	}
	for round := range maxRounds {
		undecided := func(e *exam) bool { return e.open > 0 && (round < busyRounds || e.still > 0) }
		if v.causes.fresh() == 0 && !slices.ContainsFunc(exams, undecided) {
			break
		}
		if err := v.advance(ctx); err != nil {
			return err
		}
		for _, e := range exams {
			if e.open+e.confirmed == 0 {
				continue
			}
			v.begin("looking again at %d keys of %s", e.open+e.confirmed, e.name)
			if err := e.noteMoves(ctx); err != nil {
				return err
			}
			if err := v.recompare(ctx, e); err != nil {
				return err
			}
		}
	}
	return nil
}

// advance begins a round: it flushes the pipeline, and brings what is expected up to date with the records since the last one.
func (v *run) advance(ctx context.Context) error {
	v.causes.round++
	if err := v.flush(ctx); err != nil {
		return err
	}
	v.begin("following the changes made meanwhile")
	for _, r := range v.relations {
		r.moved.drop()
		r.moved = v.disk.newShelf()
	}
	if err := v.catchUp(ctx); err != nil {
		return err
	}
	for _, s := range v.stages {
		if err := s.evaluate(ctx); err != nil {
			return err
		}
	}
	return nil
}

// byKey returns a batch of keys. A suspect that has one of them learns its key, and is changed.
func (e *exam) byKey(ctx context.Context, change func(*suspect)) *batch[[]byte] {
	return &batch[[]byte]{send: func(keys [][]byte) error {
		ids, err := e.ids(ctx, keys)
		var found []*suspect
		for i, id := range ids {
			if stored := e.suspects.get(id); stored != nil {
				s, err := parseSuspect(id, stored)
				if err != nil {
					return err
				}
				s.key, found = keys[i], append(found, s)
			}
		}
		// A shelf is slow where reads and writes alternate.
		for _, s := range found {
			change(s)
			e.save(s)
		}
		return err
	}}
}

// noteMoves sends the open suspects that have moved back to the start. A confirmed one
// learns its key, lest a repair take it for a row that the topic lacks.
func (e *exam) noteMoves(ctx context.Context) error {
	keys := e.byKey(ctx, func(s *suspect) {
		if s.state != confirmed {
			s.state = restless
		}
	})
	return keys.finish(e.relation.moved.each(ctx, func(_, stored []byte) error {
		return keys.add(bytes.Clone(parseEntry(stored).key), len(stored))
	}))
}

// recompare clears each open suspect that now matches, and moves the others on to their next state.
func (v *run) recompare(ctx context.Context, e *exam) error {
	e.still = 0
	suspects := batch[*suspect]{send: func(suspects []*suspect) error {
		if err := e.compare(ctx, suspects); err != nil {
			return err
		}
		for _, s := range suspects {
			if s.Kind == api.DifferenceKind_DIFFERENCE_KIND_UNSPECIFIED {
				e.open--
				e.suspects.delete(s.id)
				continue
			}
			switch s.state {
			case calm:
				e.still++
			case differed:
				e.open, e.confirmed = e.open-1, e.confirmed+1
			}
			s.state++
			e.save(s)
		}
		v.count(len(suspects))
		return nil
	}}
	return suspects.finish(e.each(ctx, func(s *suspect) error {
		if s.state == confirmed {
			return nil
		}
		s.want = e.relation.find(e.relation.expected, s.key).value
		return suspects.add(s, len(s.id)+len(s.want))
	}))
}
