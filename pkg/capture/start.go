package capture

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"braid/pkg/catalog"
	"braid/pkg/deadletter"
	"braid/pkg/problem"
)

// start opens the log at the stored position, and works out which tables need copying.
func (s *session) start(lost error) (err error) {
	if s.state, err = loadState(s.ctx, s.task.Cluster, s.positions); err != nil {
		return err
	}
	if s.box, err = deadletter.Open(s.ctx, s.task); err != nil {
		return err
	}
	for i, t := range s.source.Tables {
		table, err := newTable(s.ctx, s.task, i, t)
		if err != nil {
			return err
		}
		s.tables = append(s.tables, table)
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
	if err := s.commit(); err != nil {
		return err
	}
	for _, t := range s.tables {
		if t.Snapshot == nil {
			if err := s.markLoaded(t); err != nil {
				return err
			}
		}
	}
	s.show()
	return nil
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

const rewound = "source.rewound"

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
		if g, err = s.stopFor("source.identity_changed", fmt.Sprintf("the URL leads to another database than before (%s, and it was %s)", identity.ID, was)); err != nil {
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

// planSnapshots compares what each topic holds with what it should. Nothing is
// committed meanwhile, so a new position is never stored without the snapshots that it needs.
func (s *session) planSnapshots(described []Description, g *gap) error {
	if g != nil {
		s.notice("%s: copying the tables again", g.why)
	}
	stored := s.state.Tables
	s.state.Tables = map[string]*tableState{}
	for i, t := range s.tables {
		was := stored[t.topic.Name]
		t.estimate = described[i].Rows
		t.tableState = &tableState{TopicID: t.info.ID, Generation: t.topic.Generation, Parts: described[i].Parts, Origins: described[i].Origins, Stamp: described[i].Stamp}
		if was != nil {
			t.Copied, t.Snapshot = was.Copied, was.Snapshot
		}
		s.state.Tables[t.topic.Name] = t.tableState
		plan := s.planTable
		if t.topic.Stream {
			plan = s.planStream
		}
		if err := plan(t, was, g); err != nil {
			return err
		}
		if t.Snapshot != nil {
			s.enlist(t)
		}
	}
	return nil
}

func (s *session) planTable(t *table, was *tableState, g *gap) error {
	// A load that readers already rely on is mended unasked.
	started := s.task.Catalog.Loaded(t.topic, t.info)
	switch {
	case was == nil:
		if started {
			s.notice("no position was stored for %s: copying it again", t.name)
		}
	case was.TopicID != t.TopicID:
		s.notice("topic %s was deleted: copying %s again", t.topic.Name, t.name)
		started = true
	case g != nil:
		started = true
	case was.Generation != t.Generation:
		started = started || was.Snapshot != nil && was.Snapshot.Started
	case len(missingFrom(t.Parts, was.Parts)) > 0 || was.replacedBy(t.Origins, t.Stamp):
		s.notice("%s or a column of it was replaced or rewritten, or a partition removed: copying it again", t.name)
		started = true
	default:
		t.Stamp = was.Stamp // its halves may have been read on either side of one commit
		if added := missingFrom(was.Parts, t.Parts); len(added) > 0 {
			if t.Snapshot == nil {
				t.Snapshot = &snapshot{Started: true}
			}
			if !slices.Contains(t.Snapshot.Unsplit, "") {
				t.Snapshot.Unsplit = append(t.Snapshot.Unsplit, added...)
			}
		}
		return nil
	}
	if err := s.resetSnapshot(t); err != nil {
		return err
	}
	t.Snapshot.Started, t.Snapshot.Trailing = started, s.resumed
	t.Snapshot.Accepted = t.Snapshot.Accepted || g != nil && g.accepted
	return nil
}

// planStream copies an append-only table only into a topic that has never held it whole.
func (s *session) planStream(t *table, was *tableState, g *gap) error {
	switch {
	case was == nil && s.task.Catalog.Loaded(t.topic, t.info):
		s.noticeGap(t, "no position was stored")
	case was == nil:
		t.Snapshot = &snapshot{Unsplit: []string{""}}
	case was.TopicID != t.TopicID:
		s.notice("topic %s was deleted: copying %s again", t.topic.Name, t.name)
		t.Copied, t.Snapshot = 0, &snapshot{Started: true, Unsplit: []string{""}}
	case t.Snapshot != nil && g != nil:
		t.Snapshot.Cut = nil // it may be of another database
		return s.resetSnapshot(t)
	case g != nil:
		s.noticeGap(t, "the log has a gap")
	case len(missingFrom(was.Parts, t.Parts)) > 0 && len(was.Parts) == 1 && len(t.Parts) == 1:
		s.noticeGap(t, "the table was replaced or rebuilt, or left its publication")
	}
	return nil
}

func (s *session) noticeGap(t *table, why string) {
	s.notice("%s may lack rows of the append-only table %s (%s): `braid snapshot` adds each row that the topic does not hold", t.topic.Name, t.name, why)
}

// replacedBy reports whether a column that was captured before, and still is, has another origin or may have been converted.
func (t *tableState) replacedBy(origins map[string]string, stamp Stamp) bool {
	for name, origin := range origins {
		if old, had := t.Origins[name]; had && old != origin {
			return true
		}
	}
	return t.Stamp.Definition != stamp.Definition && t.Stamp.Storage != stamp.Storage
}

// missingFrom returns those of the items that are not in list.
func missingFrom(list, items []string) []string {
	has := make(map[string]bool, len(list))
	for _, item := range list {
		has[item] = true
	}
	return slices.DeleteFunc(slices.Clone(items), func(item string) bool { return has[item] })
}

func (s *session) markLoaded(t *table) error {
	return s.task.Catalog.MarkLoaded(s.ctx, catalog.Load{Topic: t.topic.Name, TopicID: t.TopicID, Generation: t.Generation, Shards: 1})
}
