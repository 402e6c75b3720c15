package statements

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"braid/pkg/api"
	"braid/pkg/problem"
	"braid/pkg/sql/ksql"
)

func (s *session) drop(ctx context.Context, d *ksql.Drop) error {
	r, err := s.find(d.Name)
	switch {
	case err != nil && d.IfExists:
		return s.say("There is no %s %s, so nothing was dropped.", kind(d.Table), d.Name.Text)
	case err != nil:
		return err
	case r.Table != d.Table:
		return problem.New("sql.wrong_kind", "%s is a %s", r.Name, kind(r.Table)).WithFix("write DROP %s", strings.ToUpper(kind(r.Table))).At(d.Name.Place)
	}
	if readers := s.readers(r); len(readers) > 0 {
		return problem.New("sql.in_use", "%s %s is read by the queries of %s", kind(r.Table), r.Name, strings.Join(namesOf(readers), ", ")).
			WithFix("DROP those first, or TERMINATE their queries").At(d.Name.Place)
	}
	topic, request := r.Topic.Name, &api.DeleteRequest{Name: r.pipeline()}
	if !d.DeleteTopic {
		if _, err := s.control.DeleteBut(ctx, request, topic); err != nil {
			return err
		}
		return s.say("Dropped %s %s. Its topic %s stays.", kind(r.Table), r.Name, topic)
	}
	if err := s.checkDeletable(r); err != nil {
		return err
	}
	// The topic goes first, so that the statement can be repeated after any failure.
	if !r.filled() {
		if err := s.control.Cluster.DeleteTopics(ctx, topic); err != nil {
			return err
		}
		if err := s.control.Registry.Forget(ctx, topic); err != nil {
			return err
		}
		if err := s.control.Catalog.ForgetLoads(ctx, topic); err != nil {
			return err
		}
	}
	if _, err := s.control.Delete(ctx, request); err != nil {
		return err
	}
	return s.say("Dropped %s %s, and deleted its topic %s.", kind(r.Table), r.Name, topic)
}

// checkDeletable refuses to delete a topic that is still in use.
func (s *Service) checkDeletable(r *relation) error {
	topic := r.Topic.Name
	if others := s.relations(func(other *relation) bool { return other.Topic.Name == topic && other.Name != r.Name }); len(others) > 0 {
		return problem.New("sql.in_use", "topic %s also holds %s", topic, strings.Join(namesOf(others), ", ")).WithFix("DROP those first, or leave out DELETE TOPIC")
	}
	if writer, _ := s.control.Catalog.Writer(topic); writer != nil && writer.Name != r.pipeline() {
		return problem.New("sql.in_use", "pipeline %s writes topic %s", writer.Name, topic).WithFix("leave out DELETE TOPIC: the topic goes when that pipeline is deleted")
	}
	return nil
}

// queryNumber ends the ids that ksqlDB gives, which scripts may have kept.
var queryNumber = regexp.MustCompile(`_\d+$`)

func (s *session) terminate(ctx context.Context, t *ksql.Terminate) error {
	queries := s.relations((*relation).filled)
	if !t.All {
		ids := make([]string, len(queries))
		for i, r := range queries {
			ids[i] = r.queryID()
		}
		i := slices.Index(ids, t.Query.Text)
		if i < 0 {
			i = slices.Index(ids, queryNumber.ReplaceAllString(t.Query.Text, ""))
		}
		if i < 0 {
			return problem.New("sql.unknown_query", "there is no query %s", t.Query.Text).WithFix("%s", problem.Suggest(t.Query.Text, ids)).At(t.Query.Place)
		}
		queries = queries[i : i+1]
	}
	for _, r := range queries {
		if _, err := s.control.Pause(ctx, &api.PauseRequest{Name: r.pipeline()}); err != nil {
			return err
		}
		if err := s.say("Terminated query %s. `braid resume %s` starts it again.", r.queryID(), r.pipeline()); err != nil {
			return err
		}
	}
	if len(queries) == 0 {
		return s.say("There are no queries.")
	}
	return nil
}
