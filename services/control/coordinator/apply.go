package coordinator

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"

	"braid/pkg/api"
	"braid/pkg/catalog"
	"braid/pkg/problem"
	"braid/pkg/spec"
	"braid/services/control/pipefile"
	"braid/services/control/resolve"
	"braid/services/control/transition"
)

// proposal is what applying a file would store.
type proposal struct {
	// base is the definition that it replaces, and was that one's record. Both are nil for a new pipeline.
	base        *catalog.Definition
	was, record *transition.Record
	places      map[string]problem.Place
	rows        map[string]int64
	problems    problem.List
	changes     []*api.Change
	unanswered  bool
	// wanted, if set, replaces the state that the user last asked for.
	wanted spec.State
}

func (p *proposal) unchanged() bool {
	return p.was != nil && asJSON(p.was.Resolved) == asJSON(p.record.Resolved) && asJSON(p.was.File) == asJSON(p.record.File) &&
		asJSON(p.was.Pending) == asJSON(p.record.Pending) && p.wanted == ""
}

// propose resolves a file. It looks for every problem that those found so far leave room for.
func (c *Coordinator) propose(ctx context.Context, written *api.PipelineFile) (*proposal, error) {
	file, problems := pipefile.Parse(written.GetName(), written.GetText(), c.Key)
	return c.proposeFile(ctx, file, problems)
}

func (c *Coordinator) proposeFile(ctx context.Context, file *pipefile.File, problems problem.List) (*proposal, error) {
	base, was, err := c.current(ctx, file.Name.Value)
	if err != nil {
		return nil, err
	}
	var previous resolve.Resolved
	if was != nil && was.Wanted == spec.Deleting {
		return nil, errDeleting(base.Name)
	} else if was != nil && was.File.Maker() != file.Maker() {
		return nil, problem.New("pipeline.taken", "there is already a pipeline %s, which a %s made", base.Name, was.File.Maker()).
			WithFix("choose another name, or run `braid delete %s` first", base.Name).At(file.Name.Place)
	} else if was != nil {
		previous = was.Resolved
	}
	resolved := c.resolver.Resolve(ctx, file, previous)
	p := &proposal{
		base: base, was: was, record: &transition.Record{Resolved: resolved.Resolved, File: *file},
		places: resolved.Places, rows: resolved.Rows, unanswered: resolved.Unanswered, problems: append(problems, resolved.Problems...),
	}
	if was != nil && was.File.Partitions != file.Partitions {
		p.problems = append(p.problems, problem.New("pipeline.partitions", "the pipeline has %d partitions, which cannot change to %d: every key would move", was.File.Partitions, file.Partitions).
			WithFix("set partitions: %d, or delete the pipeline and apply it anew", was.File.Partitions).At(file.PartitionsAt))
	}
	if len(p.problems) == 0 && len(p.record.Pipeline.Units()) == 0 && file.Origin == nil {
		p.problems = problem.List{resolve.Idle(file)}
	}
	p.note(resolved.Notes...)
	return p, nil
}

func (p *proposal) note(lines ...string) {
	for _, line := range lines {
		p.changes = append(p.changes, &api.Change{Action: transition.Note, What: line})
	}
}

// examine tests a proposal's prerequisites and, if all is well, works out its changes.
func (c *Coordinator) examine(ctx context.Context, p *proposal) error {
	if p.record.Pipeline.Name != "" {
		c.checkDatabases(ctx, p)
		conflicts, err := p.record.Conflicts(c.Cluster.Prefix, c.Catalog.Pipelines(), p.places)
		if p.problems = append(p.problems, conflicts...); err == nil && len(conflicts) == 0 {
			err = c.checkTopics(ctx, p)
		}
		if err != nil {
			return err
		}
	}
	if p.problems = pipefile.InOrder(p.problems); len(p.problems) > 0 {
		p.changes = nil
		return nil
	}
	p.changes = append(p.record.Follow(p.was, c.Cluster.Prefix, p.rows), p.changes...)
	if p.record.Wanted = cmp.Or(p.wanted, p.record.Wanted); p.unchanged() {
		p.changes = nil
	} else if len(p.changes) == 0 {
		p.changes = []*api.Change{{Action: transition.Update, What: "the stored file; nothing that runs changes"}}
	}
	return nil
}

// Check implements ControlService.
func (c *Coordinator) Check(ctx context.Context, request *api.CheckRequest) (*api.CheckResponse, error) {
	p, err := c.propose(ctx, request.File)
	if err == nil {
		err = c.examine(ctx, p)
	}
	if err != nil {
		return nil, err
	}
	return &api.CheckResponse{Name: p.record.Pipeline.Name, Problems: api.NewProblems(p.problems), Changes: p.changes}, nil
}

// Apply implements ControlService.
func (c *Coordinator) Apply(ctx context.Context, request *api.ApplyRequest) (*api.ApplyResponse, error) {
	return c.applyAndCleanUp(ctx, request, func() (*proposal, error) { return c.propose(ctx, request.File) })
}

// ApplyFile is Apply for a file that is parsed already. One that has an Origin may have nothing to run.
func (c *Coordinator) ApplyFile(ctx context.Context, file *pipefile.File, allowDestructive bool) (*api.ApplyResponse, error) {
	return c.applyAndCleanUp(ctx, &api.ApplyRequest{AllowDestructive: allowDestructive}, func() (*proposal, error) { return c.proposeFile(ctx, file, nil) })
}

func (c *Coordinator) applyAndCleanUp(ctx context.Context, request *api.ApplyRequest, propose func() (*proposal, error)) (*api.ApplyResponse, error) {
	response, err := c.apply(ctx, request, propose)
	for attempt := 1; errors.Is(err, errOvertaken) && attempt < storeAttempts; attempt++ {
		response, err = c.apply(ctx, request, propose)
	}
	if err != nil {
		return nil, err
	}
	left, err := c.cleanUp(ctx, response.Name, request.Abandon)
	response.Left = api.NewProblems(left)
	return response, err
}

func (c *Coordinator) apply(ctx context.Context, request *api.ApplyRequest, propose func() (*proposal, error)) (*api.ApplyResponse, error) {
	p, err := propose()
	if err != nil {
		return nil, err
	}
	name := p.record.Pipeline.Name
	if len(p.problems) == 0 && p.unchanged() {
		return &api.ApplyResponse{Name: name, Outcome: "unchanged"}, nil
	}
	if err := c.examine(ctx, p); err != nil {
		return nil, err
	}
	for _, change := range p.changes {
		if change.Destructive && !request.AllowDestructive {
			p.problems = append(p.problems, destructive(&p.record.File, change))
		}
	}
	if len(p.problems) > 0 {
		// What looks like another writer's work may be that of the same file, applied a moment ago.
		if c.Catalog.Pipeline(name) != p.base {
			return nil, errOvertaken
		}
		return nil, p.problems
	}
	response := &api.ApplyResponse{Name: name, Outcome: "updated", Changes: p.changes}
	if p.base == nil {
		response.Outcome = "created"
	}
	return response, c.replace(ctx, p.base, p.record, p.places)
}

func destructive(file *pipefile.File, change *api.Change) *problem.Error {
	if file.Maker() == pipefile.Connector {
		return problem.New("apply.destructive", "following the configuration would %s %s", change.Action, change.What).
			WithFix("if that is meant, send the configuration with ?allowDestructive=true")
	}
	return problem.New("apply.destructive", "applying the file would %s %s", change.Action, change.What).
		WithFix("if that is meant, apply it with --allow-destructive")
}

// replace stores a record, provided that base is still the stored one and nothing else has taken what it writes.
func (c *Coordinator) replace(ctx context.Context, base *catalog.Definition, record *transition.Record, places map[string]problem.Place) error {
	return c.store(ctx, record.Pipeline.Name, func(d *catalog.Definition, _ *transition.Record) (*transition.Record, error) {
		if d != base {
			return nil, errOvertaken
		}
		conflicts, err := record.Conflicts(c.Cluster.Prefix, c.Catalog.Pipelines(), places)
		return record, cmp.Or(err, conflicts.Err())
	})
}

// refresh brings a running pipeline up to date with the tables of its databases.
func (c *Coordinator) refresh(ctx context.Context, name string) error {
	unlock, err := c.lock(ctx, "refresh "+name)
	if err != nil {
		return err
	}
	defer unlock()
	if err := c.followConnector(ctx, name, isPending); err != nil {
		return err
	}
	base, was, err := c.current(ctx, name)
	if err != nil || base == nil || was.Wanted != spec.Running {
		return err
	}
	resolved := c.resolver.Refresh(ctx, &was.File, was.Resolved)
	if ctx.Err() != nil || asJSON(resolved.Resolved) == asJSON(was.Resolved) {
		return ctx.Err()
	}
	record := &transition.Record{Resolved: resolved.Resolved, File: was.File, Claims: was.Claims, Pending: was.Pending}
	changes := record.Follow(was, c.Cluster.Prefix, nil)
	if i := slices.IndexFunc(changes, (*api.Change).GetDestructive); i >= 0 {
		return problem.New("apply.destructive", "following the databases would %s %s", changes[i].Action, changes[i].What).
			WithFix("apply the pipeline file with --allow-destructive")
	}
	if err := c.replace(ctx, base, record, nil); err != nil && !errors.Is(err, errOvertaken) {
		return err
	}
	slog.Info("followed a change of tables", "pipeline", name)
	return nil
}
