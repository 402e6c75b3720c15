package coordinator

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"braid/pkg/api"
	"braid/pkg/bus"
	"braid/pkg/deadletter"
	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/spec"
	"braid/services/control/fleet"
)

// lettersShown is how many parked records status and wait spell out.
const lettersShown = 5

const codeDeadLetters = "pipeline.dead_letters"

// OnlyParked reports whether a wait failed for dead letters alone: everything else has arrived.
func OnlyParked(err error) bool {
	return slices.ContainsFunc(problem.All(err, ""), func(p *problem.Error) bool { return p.Code == codeDeadLetters })
}

// listing is the letters of a topic up to an offset.
type listing struct {
	topicID string
	end     int64
	letters []*deadletter.Letter
}

// listLetters returns a pipeline's letters, which must not be changed. It reads them only if their topic has grown.
func (c *Coordinator) listLetters(ctx context.Context, p *spec.Pipeline) ([]*deadletter.Letter, error) {
	at := bus.Partition{Topic: p.DeadLetterTopic(c.Cluster.Prefix)}
	found, err := c.Cluster.Describe(ctx, at.Topic)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	ends, err := c.Cluster.Ends(ctx, at)
	if err != nil {
		return nil, err
	}
	cached, _ := c.letters.Load(at.Topic)
	known, _ := cached.(listing)
	if known.topicID != found[at.Topic].ID || known.end != ends[at] {
		known = listing{topicID: found[at.Topic].ID, end: ends[at]}
		if known.letters, err = deadletter.List(ctx, c.Cluster, at.Topic); err != nil {
			return nil, err
		}
		c.letters.Store(at.Topic, known)
	}
	return slices.Clone(known.letters), nil
}

// parked returns the problems of the first few letters.
func parked(pipeline string, letters []*deadletter.Letter) (problems problem.List) {
	for _, l := range letters[:min(len(letters), lettersShown)] {
		problems = append(problems, about(fmt.Sprintf("%s parked key %s of %s", l.Unit, l.Key, l.Topic), l.Problem)...)
	}
	if len(letters) > 0 {
		problems = append(problems, problem.New(codeDeadLetters, "dead letters in pipeline %s: %d", pipeline, len(letters)).
			WithFix("mend the rows or the cause; `braid deadletters %s` lists, retries and discards them", pipeline))
	}
	return problems
}

// letterID stays the same for as long as one key of one unit is parked.
func letterID(l *deadletter.Letter) string {
	sum := sha256.Sum256(append([]byte(l.Unit+"\x00"), l.ID...))
	return fmt.Sprintf("%x", sum[:6])
}

// chooseLetters returns the letter with an id, or all for none.
func (c *Coordinator) chooseLetters(ctx context.Context, name, id string) (*spec.Pipeline, []*deadletter.Letter, error) {
	d, _, err := c.find(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	letters, err := c.listLetters(ctx, &d.Pipeline)
	letters = slices.DeleteFunc(letters, func(l *deadletter.Letter) bool { return id != "" && letterID(l) != id })
	if err == nil && id != "" && len(letters) == 0 {
		err = problem.New("deadletter.unknown", "pipeline %s has no dead letter %q", name, id).WithFix("`braid deadletters %s` lists their ids", name)
	}
	return &d.Pipeline, letters, err
}

// ListDeadLetters implements ControlService.
func (c *Coordinator) ListDeadLetters(ctx context.Context, request *api.ListDeadLettersRequest) (*api.ListDeadLettersResponse, error) {
	p, letters, err := c.chooseLetters(ctx, request.Name, request.Id)
	if err != nil {
		return nil, err
	}
	response := &api.ListDeadLettersResponse{}
	for _, l := range letters {
		shown := &api.DeadLetter{
			Id: letterID(l), Unit: l.Unit, Time: timestamppb.New(l.Time), Key: l.Key, Problem: api.NewProblem(l.Problem),
			Topic: l.Topic, Partition: l.Partition, Offset: l.Offset, Size: int64(l.Size),
		}
		if request.Id != "" {
			if err := c.addRecord(ctx, p, *l, shown); err != nil {
				return nil, err
			}
		}
		response.Letters = append(response.Letters, shown)
	}
	return response, nil
}

func (c *Coordinator) addRecord(ctx context.Context, p *spec.Pipeline, l deadletter.Letter, shown *api.DeadLetter) error {
	if err := deadletter.LoadValues(ctx, c.Cluster, p.DeadLetterTopic(c.Cluster.Prefix), &l); err != nil {
		return err
	}
	shown.RecordKey, shown.RecordValue = l.RecordKey, l.Value
	for _, t := range p.Topics() {
		if t.Name != l.Topic || len(l.Value) == 0 {
			continue
		}
		// Being undecodable is a common reason to be parked.
		if shape, values, err := format.NewDecoder(t.Topic, c.Registry).Value(ctx, nil, l.Value); err == nil && shape != nil {
			shown.RowJson = string(appendRow(nil, shape.Columns, values))
		}
	}
	return nil
}

// RetryDeadLetters implements ControlService.
func (c *Coordinator) RetryDeadLetters(ctx context.Context, request *api.RetryDeadLettersRequest) (*api.RetryDeadLettersResponse, error) {
	p, letters, err := c.chooseLetters(ctx, request.Name, "")
	if err != nil {
		return nil, err
	}
	c.restartHolders(ctx, p, letters)
	return &api.RetryDeadLettersResponse{}, c.wait(ctx, request.Name, request.Timeout.AsDuration())
}

// DiscardDeadLetters implements ControlService.
func (c *Coordinator) DiscardDeadLetters(ctx context.Context, request *api.DiscardDeadLettersRequest) (*api.DiscardDeadLettersResponse, error) {
	p, letters, err := c.chooseLetters(ctx, request.Name, request.Id)
	if err != nil {
		return nil, err
	}
	return &api.DiscardDeadLettersResponse{Discarded: int64(len(letters))}, c.discard(ctx, p, letters)
}

func (c *Coordinator) discard(ctx context.Context, p *spec.Pipeline, letters []*deadletter.Letter) error {
	if len(letters) == 0 {
		return nil
	}
	err := deadletter.Discard(ctx, c.Cluster, p.DeadLetterTopic(c.Cluster.Prefix), letters...)
	c.restartHolders(ctx, p, letters)
	return err
}

// restartHolders makes the units that parked the letters read their dead letters afresh. A replica that is down will anyway.
func (c *Coordinator) restartHolders(ctx context.Context, p *spec.Pipeline, letters []*deadletter.Letter) {
	holders := slices.DeleteFunc(p.Units(), func(u spec.Unit) bool {
		return !slices.ContainsFunc(letters, func(l *deadletter.Letter) bool { return l.Unit == u.Name })
	})
	fleet.All(ctx, c.fleet, c.fleet.Members(services(holders)...), replicaPatience, func(ctx context.Context, conn *grpc.ClientConn) (*api.RestartResponse, error) {
		return api.NewStageServiceClient(conn).Restart(ctx, &api.RestartRequest{Pipeline: p.Name})
	}, nil)
}
