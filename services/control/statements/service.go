// Package statements serves StatementService: it runs ksql statements by
// translating them into pipelines, which the coordinator and the joiner run as any others.
//
// Each stream and table is one pipeline, which has a view if a query fills it.
// A SELECT is a pipeline too, for as long as its call lasts.
//
// Invariant: the catalog holds all that a statement leaves behind, and the client
// holds the session's properties, so any replica of control can run the next statement.
package statements

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"braid/pkg/api"
	"braid/pkg/problem"
	"braid/pkg/sql/ksql"
	"braid/services/control/coordinator"
	"braid/services/control/pipefile"
)

// Service is one replica's StatementService.
type Service struct {
	api.UnimplementedStatementServiceServer
	control *coordinator.Coordinator
	// defining is held by a statement that creates or drops something.
	defining sync.Mutex
	// selecting has the names of the pipelines whose SELECT this replica is running.
	selecting sync.Map
}

// New returns the service. Its Sweep must run beside it.
func New(c *coordinator.Coordinator) *Service { return &Service{control: c} }

// session is one call of Execute.
type session struct {
	*Service
	properties properties
	stream     api.StatementService_ExecuteServer
	// sending lets a SELECT's watcher send notes between its rows.
	sending sync.Mutex
	// told has the reasons for leaving out a record that the running SELECT has passed on.
	told sync.Map
}

// Execute implements StatementService.
func (s *Service) Execute(request *api.ExecuteRequest, stream api.StatementService_ExecuteServer) error {
	run := &session{Service: s, properties: properties{}, stream: stream}
	maps.Copy(run.properties, request.Properties)
	text, err := scriptText(request.Script)
	if err == nil && request.Partial && !ksql.Complete(text) {
		return run.send(&api.ExecuteResponse{Event: &api.ExecuteResponse_Incomplete{Incomplete: true}})
	} else if err == nil {
		err = run.script(stream.Context(), text)
	}
	return inFile(err, request.Script.GetName(), int(request.LinesBefore))
}

// scriptText returns a script as the parser takes it.
func scriptText(file *api.TextFile) (string, error) {
	if len(file.GetText()) > pipefile.MaxSize {
		return "", problem.New("file.too_large", "the text has more than %d bytes", pipefile.MaxSize).WithFix("split it into several files")
	}
	text := pipefile.Plain(file.GetText())
	if before, _, found := strings.Cut(text, "\ufffd"); found {
		at := problem.Place{Line: strings.Count(before, "\n") + 1, Column: len([]rune(before[strings.LastIndex(before, "\n")+1:])) + 1}
		return "", problem.New("file.encoding", "the text here is not UTF-8").WithFix("save the file as UTF-8").At(at)
	}
	return text, nil
}

// reword applies a change to a copy of each of err's problems. Any other error stays as it is.
func reword(err error, change func(*problem.Error)) error {
	if problem.As(err) == nil {
		return err
	}
	var changed problem.List
	for _, p := range problem.All(err, "") {
		changed = append(changed, new(*p))
		change(changed[len(changed)-1])
	}
	return changed
}

// inFile moves problems from their places in a script to those in the file that it came from.
func inFile(err error, name string, linesBefore int) error {
	return reword(err, func(p *problem.Error) {
		if p.Place.File = name; p.Place.Line > 0 {
			p.Place.Line += linesBefore
		}
	})
}

// placed gives a place to the problems that have none.
func placed(err error, at problem.Place) error {
	return reword(err, func(p *problem.Error) { p.Place = cmp.Or(p.Place, at) })
}

func (s *session) script(ctx context.Context, text string) error {
	statements, err := ksql.Parse(text)
	if err != nil {
		return err
	}
	for _, statement := range statements {
		if _, exit := statement.(*ksql.Exit); exit {
			return s.send(&api.ExecuteResponse{Event: &api.ExecuteResponse_Exit{Exit: true}})
		}
		if err := s.run(ctx, statement); err != nil {
			return placed(err, statement.Written().Place)
		}
	}
	return nil
}

func (s *session) run(ctx context.Context, statement ksql.Statement) error {
	switch statement.(type) {
	case *ksql.Create, *ksql.Drop, *ksql.Terminate:
		s.defining.Lock()
		defer s.defining.Unlock()
	}
	if err := s.control.Catalog.Sync(ctx); err != nil {
		return err
	}
	switch statement := statement.(type) {
	case *ksql.Create:
		return s.create(ctx, statement)
	case *ksql.Drop:
		return s.drop(ctx, statement)
	case *ksql.Terminate:
		return s.terminate(ctx, statement)
	case *ksql.Select:
		return s.query(ctx, statement)
	case *ksql.Insert:
		return s.insert(ctx, statement)
	case *ksql.Print:
		return s.print(ctx, statement)
	case *ksql.Show:
		return s.show(ctx, statement)
	case *ksql.Describe:
		return s.describe(ctx, statement)
	case *ksql.Set:
		return s.set(statement)
	}
	return problem.New("sql.unsupported", "`braid sql` does not run this kind of statement").WithFix("leave it out")
}

func (s *session) set(statement *ksql.Set) error {
	if err := s.properties.set(statement); err != nil {
		return err
	}
	if err := s.send(&api.ExecuteResponse{Event: &api.ExecuteResponse_Properties{Properties: &api.SessionProperties{Values: s.properties}}}); err != nil {
		return err
	}
	switch {
	case statement.Unset:
		return s.say("Unset %s.", statement.Name)
	case slices.Contains(tuning, propertyName(statement.Name)):
		return s.say("Set %s, which has no effect in Braid.", statement.Name)
	}
	return s.say("Set %s to '%s'.", statement.Name, statement.Value)
}

func (s *session) send(response *api.ExecuteResponse) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	return s.stream.Send(response)
}

func (s *session) say(format string, args ...any) error {
	return s.send(&api.ExecuteResponse{Event: &api.ExecuteResponse_Message{Message: fmt.Sprintf(format, args...)}})
}

// note does without an error: if the client has gone, the call's context ends.
func (s *session) note(format string, args ...any) {
	_ = s.send(&api.ExecuteResponse{Event: &api.ExecuteResponse_Note{Note: fmt.Sprintf(format, args...)}})
}
