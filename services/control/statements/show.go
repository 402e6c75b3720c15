package statements

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"braid/pkg/api"
	"braid/pkg/problem"
	"braid/pkg/sql/ksql"
	"braid/services/control/coordinator"
)

func (s *session) show(ctx context.Context, statement *ksql.Show) error {
	var lines [][]string
	switch statement.What {
	case "STREAMS", "TABLES":
		tables := statement.What == "TABLES"
		for _, r := range s.relations(func(r *relation) bool { return r.Table == tables }) {
			key, value := r.Formats()
			lines = append(lines, []string{r.Name, r.Topic.Name, key, value, r.pipeline()})
		}
		return s.list([]string{"Name", "Kafka Topic", "Key Format", "Value Format", "Pipeline"}, lines)
	case "TOPICS":
		topics, err := s.control.Cluster.ListTopics(ctx)
		if err != nil {
			return err
		}
		for _, t := range topics {
			if statement.All || !strings.HasPrefix(t.Name, "__") && !strings.HasPrefix(t.Name, s.control.Cluster.Prefix+".") {
				lines = append(lines, []string{t.Name, strconv.Itoa(t.Partitions)})
			}
		}
		return s.list([]string{"Kafka Topic", "Partitions"}, lines)
	case "QUERIES", "CONNECTORS":
		return s.showPipelines(ctx, statement.What == "QUERIES")
	case "PROPERTIES":
		values := properties{offsetReset: latest + " for SELECT, " + earliest + " for CREATE", topicPrefix: ""}
		maps.Copy(values, s.properties)
		for _, name := range slices.Sorted(maps.Keys(values)) {
			lines = append(lines, []string{name, values[name]})
		}
		return s.list([]string{"Property", "Value"}, lines)
	case "FUNCTIONS":
		return s.list([]string{"Function"}, slices.Collect(slices.Chunk(ksql.Functions(), 1)))
	}
	return problem.New("sql.unsupported", "Braid cannot SHOW %s", statement.What).WithFix("use STREAMS, TABLES, TOPICS, QUERIES, CONNECTORS, PROPERTIES or FUNCTIONS")
}

// showPipelines lists the pipelines that stand for queries, or else for connectors.
func (s *session) showPipelines(ctx context.Context, queries bool) error {
	response, err := s.control.GetStatus(ctx, &api.GetStatusRequest{})
	if err != nil {
		return err
	}
	var lines [][]string
	for _, status := range response.Pipelines {
		d := s.control.Catalog.Pipeline(status.Name)
		record, statement := statementOf(d)
		switch r := relationOf(d); {
		case !queries:
			if coordinator.IsConnector(record) {
				lines = append(lines, []string{status.Name, status.State})
			}
		case r != nil && r.filled():
			lines = append(lines, []string{r.queryID(), status.State, r.Topic.Name, status.Name, oneLine(statement.SQL)})
		case statement.Transient():
			lines = append(lines, []string{"", status.State, "", status.Name, oneLine(statement.SQL)})
		}
	}
	if queries {
		return s.list([]string{"Query ID", "State", "Kafka Topic", "Pipeline", "Statement"}, lines)
	}
	return s.list([]string{"Pipeline", "State"}, lines)
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func (s *session) describe(ctx context.Context, statement *ksql.Describe) error {
	r, err := s.find(statement.Name)
	if err != nil {
		return err
	}
	var lines [][]string
	role := "key"
	if r.Table {
		role = "primary key"
	}
	for _, c := range r.Topic.Schema.Key {
		lines = append(lines, []string{c.Name, ksql.TypeName(c.Type), role})
	}
	for _, c := range r.Topic.Schema.Columns {
		lines = append(lines, []string{c.Name, ksql.TypeName(c.Type), ""})
	}
	if err := s.list([]string{"Field", "Type", "Key"}, lines); err != nil || !statement.Extended {
		return err
	}
	response, err := s.control.GetStatus(ctx, &api.GetStatusRequest{Name: r.pipeline()})
	if err != nil {
		return err
	}
	key, value := r.Formats()
	return s.list([]string{"Property", "Value"}, [][]string{
		{"Type", strings.ToUpper(kind(r.Table))}, {"Kafka Topic", r.Topic.Name}, {"Key Format", key}, {"Value Format", value},
		{"Pipeline", r.pipeline()}, {"State", response.Pipelines[0].State},
		{"Reads", strings.Join(r.statement.Reads, ", ")}, {"Read By", strings.Join(namesOf(s.readers(r)), ", ")},
		{"Statement", oneLine(r.statement.SQL)},
	})
}
