package verify

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strconv"

	"braid/pkg/plan"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// stage is one stage of a view.
type stage struct {
	*run
	plan   *plan.Stage
	output *relation
	loaded bool
}

// evaluate renders the stage's whole output, if that is new or any input has
// moved. It shares nothing with the joiner's way of keeping a view current.
func (s *stage) evaluate(ctx context.Context) error {
	if s.loaded && !slices.ContainsFunc(s.output.inputs, func(in *relation) bool { return in.moved.size() > 0 }) {
		return nil
	}
	r, old := s.output, s.output.expected
	defer old.drop()
	r.expected = s.disk.newShelf()
	renewed := s.causes.renew(s.owner())
	p := &pass{stage: s, ctx: ctx, renderer: s.plan.NewRenderer(), room: s.disk.budget.lookups}
	if err := errors.Join(p.renderAll(), p.close()); err != nil {
		return err
	}
	if renewed(); !s.loaded {
		s.loaded = true
		return nil
	}
	return merge(ctx, old, r.expected, func(identity, was, now []byte) error {
		if now == nil {
			r.move(identity, parseEntry(was).key)
		} else if !bytes.Equal(was, now) {
			r.move(identity, parseEntry(now).key)
		}
		return nil
	})
}

// owner is that of the stage's causes.
func (s *stage) owner() string { return "stage " + s.output.topic.Name }

// pass is one evaluation of a stage, and its plan.Reader. The root and the
// members are in the order of their keys, so it steps through them side by side.
type pass struct {
	*stage
	ctx      context.Context
	renderer plan.Renderer
	inputs   []*input
	// room is the memory that lookups have yet to take.
	room int
	// failure is an error met where none can be returned.
	failure error

	// arena and values back what one rendering reads and emits. emitted has pairs of an identity and an entry.
	arena, emitted, encoded, entry []byte
	values                         row.Row
}

// input is one of the stage's inputs, during a pass.
type input struct {
	*plan.Input
	number   int
	relation *relation
	reader   *recordReader
	row      row.Row
	// rows and group are nil for a Lookup. Its lookups, the primary one first, are made when first used.
	rows    *cursor
	group   *group
	lookups []*lookup
}

func (p *pass) open() {
	for i, r := range p.output.inputs {
		in := &input{Input: &p.plan.Inputs[i], number: i, relation: r, reader: r.expectedReader(p.Registry, p.plan.Inputs[i].Columns)}
		if p.inputs = append(p.inputs, in); in.Role == plan.Lookup {
			in.lookups = make([]*lookup, 1+len(in.Indexes))
			continue
		}
		if in.rows = r.expected.cursor(); in.Continues {
			in.group = p.inputs[i-1].group
		} else if in.Role == plan.Members {
			in.group = newGroup(filepath.Join(p.Dir, "group-"+strconv.Itoa(i)), p.disk.budget.group)
		}
	}
}

func (p *pass) close() error {
	for _, in := range p.inputs {
		if in.rows != nil {
			in.rows.close()
		}
		for _, l := range in.lookups {
			if l != nil {
				l.rows.drop()
			}
		}
	}
	return p.clearGroups()
}

func (p *pass) clearGroups() (err error) {
	for _, in := range p.inputs {
		if in.group != nil {
			err = errors.Join(err, in.group.clear())
		}
	}
	return err
}

func (p *pass) err() error {
	if err := cmp.Or(p.failure, p.disk.err); err != nil {
		return err
	}
	return cmp.Or(p.ctx.Err(), p.causes.err())
}

// decode returns an entry as the stage reads it, good until the input's next. A row that cannot be read is a cause, and nil.
func (p *pass) decode(in *input, identity, stored []byte) row.Row {
	p.count(1)
	e := parseEntry(stored)
	key := row.Decode(in.row[:0], e.key)
	var deleted bool
	var err error
	if in.row, deleted, err = in.reader.row(p.ctx, key, e.value); err == nil && !deleted {
		return in.row
	} else if why := problem.As(err); why != nil {
		p.causes.set(p.owner(), strconv.Itoa(in.number)+" "+string(identity), place{in.relation.topic.Name, key.String()}, why)
	} else {
		p.failure = cmp.Or(p.failure, err)
	}
	return nil
}

func (p *pass) renderAll() (err error) {
	p.open()
	emit, first := p.emit, p.inputs[0]
	if first.Role == plan.Root {
		for rows := first.rows; rows.key != nil && err == nil; rows.next() {
			if root := p.decode(first, rows.key, rows.value); root != nil {
				p.render(rows.key, root, emit)
			}
			err = p.err()
		}
		return cmp.Or(err, p.err())
	}
	var least *cursor
	var key, identity []byte
	var root row.Row
	// Without GROUP BY there is one group, even if it has no members.
	for sole := first.GroupWidth == 0; err == nil; sole, least = false, nil {
		for _, in := range p.inputs {
			if in.Role == plan.Members && in.rows.key != nil && (least == nil || bytes.Compare(in.rows.key, least.key) < 0) {
				least = in.rows
			}
		}
		if least != nil {
			key = append(key[:0], parseEntry(least.value).key...)
			root = row.Decode(root[:0], key)[:first.GroupWidth]
		} else if !sole {
			return p.err()
		}
		identity = append(identity[:0], first.relation.identify(root)...)
		p.render(identity, root, emit)
		err = p.err()
	}
	return err
}

// gather fills an input's group with the members of the root that has this identity.
func (p *pass) gather(in *input, root []byte) (err error) {
	rows := in.rows
	for rows.key != nil && bytes.Compare(rows.key, root) < 0 {
		rows.next() // it has no root
	}
	for ; err == nil && bytes.HasPrefix(rows.key, root); rows.next() {
		switch member := p.decode(in, rows.key, rows.value); {
		case member == nil:
		case in.Add != nil:
			err = in.Add(in.group, member)
		default:
			err = in.Update(in.group, rows.key[len(root):], member)
		}
		if err == nil {
			err = cmp.Or(in.group.bound(), p.ctx.Err())
		}
	}
	return err
}

// render adds a root's records to the output, or none of them if it fails.
func (p *pass) render(identity []byte, root row.Row, emit func(key, value row.Row)) {
	for _, in := range p.inputs {
		if in.Role == plan.Members && p.failure == nil {
			p.failure = p.gather(in, identity)
		}
	}
	p.arena, p.emitted, p.values = p.arena[:0], p.emitted[:0], p.values[:0]
	if err := p.renderer.Render(root, p, emit); err != nil {
		key := root[:min(len(root), len(p.inputs[0].Key))]
		p.causes.set(p.owner(), string(identity), place{p.output.topic.Name, key.String()}, problem.From(err, "view.failed"))
		p.emitted = nil
	}
	for rest := p.emitted; len(rest) > 0; {
		var identity, stored []byte
		identity, stored, rest = cutPair(rest)
		p.output.expected.set(identity, stored)
	}
	if err := p.clearGroups(); p.failure == nil {
		p.failure = err
	}
}

func (p *pass) emit(key, value row.Row) {
	p.encoded = row.Append(p.encoded[:0], key...)
	width := len(p.encoded)
	p.encoded = row.Append(p.encoded, value...)
	e := entry{key: p.encoded[:width], value: p.encoded[width:]}
	p.entry = e.append(p.entry[:0])
	p.emitted = appendPair(p.emitted, p.output.identify(key), p.entry)
}

func (p *pass) Group(input int) plan.Group { return p.inputs[input].group }

func (p *pass) Find(dst []row.Row, input, index int, probe []byte) []row.Row {
	in := p.inputs[input]
	l := &in.lookups[index-plan.Primary]
	if *l == nil {
		*l = &lookup{rows: p.disk.newShelf()}
		p.failure = cmp.Or(p.failure, p.fill(*l, in, index))
	}
	if p.failure != nil {
		return dst
	}
	start, width := len(p.values), len(in.Key)+len(in.Columns)
	p.values = row.Decode(p.values, (*l).find(probe, &p.arena))
	for values := p.values[start:]; len(values) > 0; values = values[width:] {
		dst = append(dst, values[:width:width])
	}
	return dst
}

func (p *pass) fill(l *lookup, in *input, index int) error {
	var probe, encoded []byte
	if err := in.relation.expected.each(p.ctx, func(identity, stored []byte) error {
		r := p.decode(in, identity, stored)
		if r == nil {
			return p.err()
		}
		var indexed bool
		if index == plan.Primary {
			probe, identity = row.AppendKey(probe[:0], r[:len(in.Key)]...), nil
		} else if probe, indexed = in.Indexes[index].Key(probe[:0], r); !indexed {
			return nil
		}
		encoded = row.Append(encoded[:0], r...)
		l.add(probe, identity, encoded)
		return nil
	}); err != nil {
		return err
	}
	// A large table leaves some room for the smaller ones that may follow.
	taken, err := l.hold(p.ctx, max(0, p.room*3/4))
	p.room -= taken
	return err
}
