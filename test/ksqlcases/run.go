package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"braid/pkg/format"
	"braid/pkg/format/formattest"
	"braid/pkg/join/jointest"
	"braid/pkg/plan"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sql/ksql"
)

// message is a record as Kafka holds it.
type message struct{ key, value []byte }

// session is one case's streams and tables, its queries, and what they have written.
type session struct {
	ctx      context.Context
	registry formattest.Registry
	sources  []*ksql.Source
	queries  []*query
	written  map[string][]message
}

// query runs one plan, between the bytes of its inputs and those of its output.
type query struct {
	*ksql.Query
	world   *jointest.World
	encoder *format.Encoder
}

// check returns why the case fails, or nil.
func (c *testCase) check() (err error) {
	s := &session{ctx: context.Background(), written: map[string][]message{}}
	defer func() {
		for _, q := range s.queries {
			q.world.Close()
		}
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v", r)
		}
	}()
	if err := s.register(c); err != nil {
		return err
	}
	for _, script := range c.Statements {
		statements, err := ksql.Parse(script)
		for i := 0; err == nil && i < len(statements); i++ {
			err = s.execute(statements[i])
		}
		if err != nil && c.Exception != nil {
			return checkRefusal(c.Exception.Message, err)
		} else if err != nil {
			return fmt.Errorf("refused: %w", err)
		}
	}
	if c.Exception != nil {
		return fmt.Errorf("accepted, where ksqlDB says %q", c.Exception.Message)
	}
	for _, r := range c.Inputs {
		m, err := s.serialize(r)
		if err == nil {
			err = s.produce(r.Topic, m)
		}
		if err != nil {
			return fmt.Errorf("input to %s: %w", r.Topic, err)
		}
	}
	return s.compare(c.Outputs)
}

// register adds the schemas that the case gives its topics. Protobuf's are JSON strings.
func (s *session) register(c *testCase) error {
	for _, t := range c.Topics {
		for subject, schema := range map[string]json.RawMessage{t.Name + "-key": t.KeySchema, t.Name + "-value": t.ValueSchema} {
			if isNull(schema) {
				continue
			}
			var text string
			if json.Unmarshal(schema, &text) != nil || format.CheckProtobuf(text) != nil {
				text = string(schema)
			}
			if _, err := s.registry.Register(s.ctx, subject, text); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *session) execute(statement ksql.Statement) error {
	switch st := statement.(type) {
	case *ksql.Create:
		if s.named(st.Name.Text) != nil {
			return problem.New("sql.exists", "%s exists already", st.Name.Text)
		}
		if st.Query != nil {
			return s.start(st)
		}
		source, err := ksql.Declare(s.ctx, st, &s.registry)
		if err == nil {
			s.sources = append(s.sources, source)
		}
		return err
	case *ksql.Insert:
		source := s.named(st.Into.Text)
		if source == nil {
			return problem.New("sql.unknown_table", "there is no stream or table %s", st.Into.Text)
		}
		key, value, err := source.Record(st)
		if err != nil {
			return err
		}
		m, err := s.encode(source.Topic, key, value)
		if err != nil {
			return err
		}
		return s.produce(source.Topic.Name, m)
	case *ksql.Set:
		return nil
	}
	return errors.New("only CREATE, INSERT and SET can be run without servers")
}

func (s *session) named(name string) *ksql.Source {
	if i := slices.IndexFunc(s.sources, func(source *ksql.Source) bool { return source.Name == name }); i >= 0 {
		return s.sources[i]
	}
	return nil
}

// start plans a statement, and runs the plan that the joiner would make again from its script.
func (s *session) start(c *ksql.Create) error {
	planned, err := ksql.Plan(c, s.sources)
	if err != nil {
		return err
	}
	again, err := ksql.PlanScript(planned.Script)
	if err != nil {
		return fmt.Errorf("its script cannot be planned again: %s", err.Error())
	} else if again.Plan.Output().Fingerprint != planned.Plan.Output().Fingerprint {
		return errors.New("its script gives another plan")
	}
	var relations []plan.Relation
	for _, in := range again.Inputs {
		relations = append(relations, plan.Relation{Topic: in.Topic.Name, Schema: in.Topic.Schema, Stream: !in.Table})
	}
	q, own := &query{Query: again, world: jointest.New(1, relations...)}, again.Output.Topic
	q.world.SetView(own.Name, q.Plan)
	s.sources, s.queries, own.Foreign = append(s.sources, planned.Output), append(s.queries, q), false
	if q.encoder, err = format.NewEncoder(s.ctx, own, &s.registry); err != nil {
		return err
	}
	for _, in := range q.Inputs {
		for _, m := range s.written[in.Topic.Name] {
			if err := s.feed(q, in, m); err != nil {
				return err
			}
		}
	}
	return nil
}

// produce writes a record, and all that follows from it.
func (s *session) produce(topic string, m message) error {
	s.written[topic] = append(s.written[topic], m)
	for _, q := range s.queries {
		for _, in := range q.Inputs {
			if in.Topic.Name != topic {
				continue
			}
			if err := s.feed(q, in, m); err != nil {
				return err
			}
		}
	}
	return nil
}

// feed gives a query one record. One that it cannot read is left out, as the joiner parks it and ksqlDB skips it.
func (s *session) feed(q *query, in *ksql.Source, m message) error {
	if in.Table && in.Topic.Drops(m.key) {
		return nil
	}
	switch key, value, err := s.decode(in.Topic, m); {
	case problem.As(err) != nil:
		return nil
	case err != nil:
		return err
	case value == nil:
		q.world.Delete(in.Topic.Name, key)
	default:
		q.world.Put(in.Topic.Name, key, value)
	}
	if err := q.world.Settle(); err != nil {
		return err
	}
	for _, r := range q.world.Take(q.Output.Topic.Name) {
		out, err := encodeWith(q.encoder, r.Key, r.Value)
		if err == nil {
			err = s.produce(q.Output.Topic.Name, out)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// decode returns a record in its topic's columns. The value is nil if the record has none.
func (s *session) decode(t format.Topic, m message) (key, value row.Row, err error) {
	decoder := format.NewDecoder(t, &s.registry)
	if key, err = decoder.Key(s.ctx, nil, m.key); err != nil {
		return nil, nil, err
	}
	shape, written, err := decoder.Value(s.ctx, nil, m.value)
	if err != nil || shape == nil {
		return key, nil, err
	}
	projection, _ := format.Project(shape, t.Schema.Columns) // a column that is left out is NULL
	value, err = projection.Apply(nil, written)
	return key, value, err
}

func (s *session) encode(t format.Topic, key, value row.Row) (message, error) {
	t.Foreign = false
	encoder, err := format.NewEncoder(s.ctx, t, &s.registry)
	if err != nil {
		return message{}, err
	}
	return encodeWith(encoder, key, value)
}

func encodeWith(e *format.Encoder, key, value row.Row) (m message, err error) {
	if m.key, err = e.Key(nil, key); err == nil && value != nil {
		m.value, err = e.Row(nil, value)
	}
	return m, err
}
