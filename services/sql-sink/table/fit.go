package table

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"braid/pkg/problem"
	"braid/pkg/sink"
)

var _ sink.Binder = (*target)(nil)

// identity is what Braid knows of a table. It is stored before each change to
// the table, so a crash leaves it saying too much rather than too little.
type identity struct {
	// Token is the target's ID, and is empty while the table's rows are not to be trusted.
	Token     string    `json:"token"`
	Signature Signature `json:"signature"`
	// Created says that Braid made the table, and Keys has each key that it has given it.
	Created bool       `json:"created,omitempty"`
	Keys    [][]string `json:"keys,omitempty"`
	// Types has those that Braid has given each column. One that now has another is the user's.
	Types map[string][]string `json:"types,omitempty"`
}

// recognizes reports whether a table is the one that has the identity. An appended
// table always is until Braid makes it again, as a reload would repeat rows.
func (t *target) recognizes(ctx context.Context, c Conn, id identity, now Signature) (bool, error) {
	switch {
	case id.Token == "" || now.Stamp == "":
		return false, nil
	case t.input.Appends:
		return true, nil
	case !now.Drifts || now.Definition == id.Signature.Definition:
		return now.Stamp == id.Signature.Stamp, nil
	}
	// It has a new definition, so if it still has rows, it was altered.
	empty, err := t.isEmpty(ctx, c)
	return !empty, err
}

// survey is a table as it is now.
type survey struct {
	// table is nil if there is none.
	table      *Table
	signature  Signature
	identity   identity
	recognized bool
	// absent names those of the sink's own tables that it needs and that are missing.
	absent []string
}

func (t *target) ownTables() []string {
	if t.input.Appends {
		return []string{checkpointsName}
	}
	return []string{checkpointsName, marksName}
}

func (t *target) survey(ctx context.Context, c Conn) (s survey, err error) {
	for _, name := range t.ownTables() {
		if signature, err := c.Sign(ctx, t.own(name)); err != nil {
			return s, err
		} else if signature.Stamp == "" {
			s.absent = append(s.absent, name)
		}
	}
	// The signature comes first, so that a change during the description shows as one after it.
	if s.signature, err = c.Sign(ctx, t.name); err == nil && s.signature.Stamp != "" {
		s.table, err = c.Describe(ctx, t.name)
	}
	if err == nil {
		_, s.identity, err = t.readEntries(ctx, c, t.identityEntry())
	}
	if err == nil {
		s.recognized, err = t.recognizes(ctx, c, s.identity, s.signature)
	}
	if !s.recognized && s.identity.Token != "" {
		s.identity = identity{}
	}
	return s, err
}

func (t *target) identityEntry() string {
	return fmt.Sprintf("%s AND part = %d", t.ours(), identityPart)
}

func (t *target) storeIdentity(ctx context.Context, c Conn, id identity) error {
	if err := t.addEntries(ctx, c, t.entry(identityPart, id)); err != nil {
		return err
	}
	return t.update(ctx, c, "state = "+t.stored(id), t.identityEntry())
}

func (t *target) Bind(ctx context.Context, alter bool) error {
	var s survey
	if err := t.ask(ctx, "describe the table", func(ctx context.Context, c Conn) (err error) {
		s, err = t.survey(ctx, c)
		return err
	}); err != nil {
		return err
	}
	p := t.plan(s)
	noted := s.identity.Signature.Stamp == s.signature.Stamp && s.identity.Signature.Definition == s.signature.Definition
	switch {
	case alter && !s.recognized:
		return sink.ErrFenced
	case alter && (len(p.statements)+len(s.absent) > 0 || !noted):
		// The next session finds nothing to do, or a new ID.
		if err := t.Prepare(ctx); err != nil {
			return err
		}
		return sink.ErrFenced
	case len(p.problems) > 0:
		return p.problems
	case p.layout == nil:
		return problem.New(CodeTable, "table %s, or one of its columns, is missing", t.Name()).WithFix("let the sink make it: `braid status` shows why it has not")
	}
	t.layout.Store(p.layout)
	return nil
}

// Prepare makes or alters the tables. Replicas take turns.
func (t *target) Prepare(ctx context.Context) error {
	return t.impatiently(ctx, "create or alter tables", func(c Conn) error {
		if err := c.Lock(ctx, "braid "+Digest(t.quoted(t.name))); err != nil {
			return err
		}
		s, err := t.survey(ctx, c)
		if err != nil {
			return err
		}
		p := t.plan(s)
		if len(p.problems) > 0 {
			return p.problems
		}
		for _, name := range s.absent {
			// The sink of another table may be making it too.
			if err := t.define(ctx, c, t.createOwn(name)); err != nil {
				if now, _ := c.Sign(ctx, t.own(name)); now.Stamp == "" {
					return err
				}
			}
		}
		id := p.identity
		if len(p.statements) > 0 {
			err = t.storeIdentity(ctx, c, id)
		}
		for _, statement := range p.statements {
			if err == nil {
				err = t.define(ctx, c, statement)
			}
		}
		if err == nil {
			id.Signature, err = c.Sign(ctx, t.name)
		}
		if err != nil {
			return err
		}
		if id.Token == "" {
			id.Token = rand.Text()
		}
		return t.storeIdentity(ctx, c, id)
	})
}

func (t *target) define(ctx context.Context, c Conn, statement string) error {
	_, err := c.Exec(ctx, statement)
	if f, answered := errors.AsType[*Fault](err); answered && !slices.Contains([]Cause{Contention, Denied}, f.Cause) {
		return problem.New("sql.ddl", "%s gives %v for: %s", t.Server, f, statement).
			WithFix("make or alter the table yourself, with types that the server accepts, or leave columns out with `columns`")
	}
	return err
}
