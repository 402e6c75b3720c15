package verify

import (
	"context"
	"errors"
	"io"
	"slices"
	"strconv"

	"braid/pkg/api"
	"braid/pkg/join"
	"braid/pkg/plan"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/store"
)

// readTable fills a table's expected rows from its database.
func (v *run) readTable(ctx context.Context, r *relation) error {
	v.begin("reading %s", r.name())
	conn, err := v.replica(ctx, r.source.Unit())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := api.NewSourceRowsServiceClient(conn).ReadTable(ctx, &api.ReadTableRequest{PipelineJson: v.pipelineJSON, Source: r.source.Name, Topic: r.topic.Name})
	var key row.Row
	for err == nil {
		var response *api.ReadTableResponse
		response, err = stream.Recv()
		for _, read := range response.GetRows() {
			if key = row.Decode(key[:0], read.Key); read.Problem != nil {
				v.causes.set(r.topic.Name, string(r.identify(key)), place{r.topic.Name, key.String()}, read.Problem.Err())
			} else {
				r.expect(r.identify(key), entry{key: read.Key, value: read.Value})
			}
		}
		v.count(len(response.GetRows()))
	}
	if errors.Is(err, io.EOF) {
		return v.disk.Err()
	}
	return about(r.source.Unit(), err)
}

// drainRoots is how much of an engine's backlog one batch takes.
const drainRoots = 4000

// stage evaluates one stage of a view on an engine of its own, as a single shard. It is that engine's Output.
type stage struct {
	*run
	plan   *plan.Stage
	output *relation
	dir    string
	loaded bool

	engine  *join.Engine
	encoded []byte
}

// evaluate brings the stage's output up to date with all of its inputs' rows
// at first, and later with those that moved. The store is open only
// meanwhile, so memory does not grow with the number of stages.
func (s *stage) evaluate(ctx context.Context) (err error) {
	if s.loaded && !slices.ContainsFunc(s.output.inputs, func(in *relation) bool { return in.moved.used }) {
		return nil
	}
	state, err := store.Open(nil, s.dir)
	if err != nil {
		return err
	}
	defer func() { err, s.engine = errors.Join(err, state.Close()), nil }()
	if s.engine, err = join.New(state, s.plan, []int32{0}); err != nil {
		return err
	}
	if root := s.plan.Inputs[0]; !s.loaded && root.Role == plan.Members && root.GroupWidth == 0 {
		s.engine.Seed(0)
	}
	// The root comes last, so that each of its rows is rendered once.
	for i := range slices.Backward(s.plan.Inputs) {
		if err := s.feed(ctx, i); err != nil {
			return err
		}
	}
	for s.loaded = true; ; {
		s.engine.Drain(drainRoots)
		if err := errors.Join(s.render(), ctx.Err()); err != nil {
			return err
		}
		if latest, done := s.engine.Backlog(); done == latest {
			return nil
		}
	}
}

func (s *stage) feed(ctx context.Context, input int) error {
	in, owner := s.output.inputs[input], s.dir+" input "+strconv.Itoa(input)
	reader, rows := in.expectedReader(s.Registry, s.plan.Inputs[input].Columns), in.expected
	if s.loaded {
		rows = in.moved
	}
	change := join.Change{Input: input}
	if err := rows.each(ctx, func(identity, stored []byte) (err error) {
		e := parseEntry(stored)
		if s.loaded {
			e.value = parseEntry(in.expected.get(identity)).value
		}
		s.count(1)
		key := row.Decode(change.Row[:0], e.key)
		if change.Row, change.Deleted, err = reader.row(ctx, key, e.value); problem.As(err) != nil {
			s.causes.set(owner, string(identity), place{in.topic.Name, key.String()}, problem.As(err))
			return nil
		} else if err != nil {
			return err
		}
		s.causes.clear(owner, row.Borrow(identity))
		if err := s.engine.Apply(change); err != nil || !s.engine.Full() {
			return err
		}
		return s.render()
	}); err != nil {
		return err
	}
	// An engine finds the readers of a looked-up row only among what is committed.
	return s.render()
}

func (s *stage) render() error {
	if err := s.engine.Render(s); err != nil {
		return err
	}
	return errors.Join(s.engine.Commit(), s.causes.err())
}

func (s *stage) Put(key, value row.Row, _ string) error {
	s.encoded = row.Append(s.encoded[:0], key...)
	width := len(s.encoded)
	s.encoded = row.Append(s.encoded, value...)
	s.output.expect(s.output.identify(key), entry{key: s.encoded[:width], value: s.encoded[width:]})
	return nil
}

func (s *stage) Delete(key row.Row, _ string) {
	s.encoded = row.Append(s.encoded[:0], key...)
	s.output.expect(s.output.identify(key), entry{key: s.encoded})
}

func (s *stage) Rendered(id string, _ int32, root row.Row, err error) {
	if err == nil {
		s.causes.clear(s.dir, id)
		return
	}
	key := root[:min(len(root), len(s.plan.Inputs[0].Key))]
	s.causes.set(s.dir, id, place{s.output.topic.Name, key.String()}, problem.From(err, "view.failed"))
}

func (s *stage) Full() bool { return false }
