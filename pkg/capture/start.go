package capture

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"braid/pkg/deadletter"
	"braid/pkg/problem"
)

// start opens the log at the stored position, and works out which tables need copying.
func (s *session) start(lost error) error {
	if err := s.load(); err != nil {
		return err
	}
	if err := s.checkHalts(); err != nil {
		return err
	}
	gap, err := s.openLog(lost)
	if err != nil {
		return err
	}
	described, err := describe(s.ctx, s.db, s.tables)
	if err != nil {
		return err
	}
	if err := s.planSnapshots(described, gap); err != nil {
		return err
	}
	if err := s.retryLetters(); err != nil {
		return err
	}
	// A crash may have come between a snapshot's last commit and its load.
	s.finished = slices.DeleteFunc(slices.Clone(s.tables), func(t *table) bool { return t.Snapshot != nil })
	if err := s.recordLoads(); err != nil {
		return err
	}
	s.learn(s.tables, described)
	return nil
}

// load takes the source over and reads what it stored, while the tables' schemas are registered.
func (s *session) load() error {
	const atOnce = 32
	var loading errgroup.Group
	loading.SetLimit(atOnce)
	loading.Go(func() (err error) {
		if s.writer, err = s.task.Cluster.NewWriter(s.ctx, s.task.Lease.Group); err != nil {
			return err
		}
		if s.state, err = loadState(s.ctx, s.task.Cluster, s.positions); err != nil {
			return err
		}
		s.box, err = deadletter.Open(s.ctx, s.task)
		return err
	})
	s.tables = make([]*table, len(s.source.Tables))
	for i, t := range s.source.Tables {
		loading.Go(func() (err error) {
			s.tables[i], err = newTable(s.ctx, s.task, i, t)
			return err
		})
	}
	return loading.Wait()
}

// checkHalts returns the problem of a sweep that has been refused, unless the user has accepted it since.
func (s *session) checkHalts() error {
	for _, t := range s.tables {
		stored := s.state.Tables[t.topic.Name]
		if stored == nil || stored.Snapshot == nil || stored.Snapshot.Halt == nil {
			continue
		}
		if h := stored.Snapshot.Halt; s.task.Pipeline.Accepted <= h.Accepted {
			return h.Problem
		}
		stored.Snapshot.Halt, stored.Snapshot.Accepted = nil, true
	}
	return nil
}

const (
	rewound  = "source.rewound"
	replaced = "source.identity_changed"
)

// gap says why the log does not go on from where the topics are.
type gap struct {
	why string
	// accepted says that the user has agreed to take the database as it is.
	accepted bool
}

// openLog opens the stream, at a new position if it must. It returns nil if no change can have been missed.
func (s *session) openLog(lost error) (g *gap, err error) {
	identity, err := s.db.Identify(s.ctx)
	if err != nil {
		return nil, err
	}
	// Nothing is made in a database that may be the wrong one.
	if was := s.state.Identity; was != "" && was != identity.ID {
		if g, err = s.stopFor(replaced, fmt.Sprintf("%v (%s, and it was %s)", ErrReplaced, identity.ID, was)); err != nil {
			return nil, err
		}
	} else if h := s.state.Halt; h != nil && h.Problem.Code == rewound {
		// The database's new history may have grown past the position since.
		if s.task.Pipeline.Accepted <= h.Accepted {
			return nil, h.Problem
		}
		g = &gap{why: "the database went back in time", accepted: true}
	}
	// SetUp also undoes what has become harmful, so it runs even for a table that has changed.
	_, changed := describe(s.ctx, s.db, s.tables)
	if err := cmp.Or(changed, s.db.SetUp(s.ctx)); err != nil {
		return nil, err
	}
	if g == nil && s.state.Position != nil {
		if lost == nil {
			lost = s.openStream()
		}
		switch {
		case errors.Is(lost, ErrLost):
			g = &gap{why: lost.Error()}
		case errors.Is(lost, ErrRewound):
			return s.stopFor(rewound, lost.Error())
		case errors.Is(lost, ErrReplaced):
			if g, err = s.stopFor(replaced, lost.Error()); err != nil {
				return nil, err
			}
		case lost != nil:
			return nil, lost
		}
	}
	s.state.Identity, s.state.Halt, s.stateChanged = identity.ID, nil, true
	if s.resumed = s.stream != nil; s.resumed {
		return nil, nil
	}
	if s.state.Position, err = s.db.Begin(s.ctx); err != nil {
		return nil, err
	}
	if err = s.openStream(); errors.Is(err, ErrLost) || errors.Is(err, ErrRewound) {
		err = errors.New("the log cannot be read from its beginning: " + err.Error()) // no new beginning would help at once
	}
	return g, err
}

func (s *session) openStream() error {
	stream, err := s.db.Stream(s.ctx, s.state.Position)
	if err == nil {
		s.stream = stream
	}
	return err
}

// stopFor returns a problem with the tables' counts, until the user accepts it.
func (s *session) stopFor(code, why string) (*gap, error) {
	h := s.state.Halt
	if h != nil && h.Problem.Code == code && s.task.Pipeline.Accepted > h.Accepted {
		return &gap{why: why, accepted: true}, nil
	}
	found, err := s.db.Describe(s.ctx, namesOf(s.tables))
	if err != nil {
		return nil, err
	}
	var counts []string
	for _, t := range s.tables {
		if stored := s.state.Tables[t.topic.Name]; stored != nil {
			counts = append(counts, fmt.Sprintf("%s had %d rows when last copied and has about %d", t.name, stored.Copied, found[NameOf(t.spec)].Rows))
		}
	}
	p := problem.New(code, "source %s: %s; %s", s.source.Name, why, strings.Join(counts, ", ")).
		WithFix("make sure that the URL is right; to make the topics and sinks equal to that database, run `braid resume --accept %s`", s.task.Pipeline.Name)
	if h == nil || h.Problem.Code != code {
		s.state.Halt, s.stateChanged = &halt{s.task.Pipeline.Accepted, p}, true
		if err := s.commit(); err != nil {
			return nil, err
		}
	}
	return nil, p
}
