package coordinator

import (
	"context"
	"slices"

	"braid/pkg/api"
	"braid/pkg/spec"
	"braid/services/control/transition"
)

// GetGraph implements ControlService.
func (c *Coordinator) GetGraph(_ context.Context, request *api.GetGraphRequest) (*api.GetGraphResponse, error) {
	record, err := transition.Read(c.Catalog.Pipeline(request.Name))
	if err != nil {
		return nil, err
	} else if record == nil {
		return nil, c.unknown(request.Name)
	}
	g := graph{holders: map[string]string{}}
	for _, s := range record.Pipeline.Sources {
		source := &api.GraphNode{Id: s.Unit().Name, Role: "source", Name: s.Name, Kind: s.Kind}
		if s.Kind != spec.Kafka {
			source.Units, source.Service = []string{s.Unit().Name}, s.Unit().Service
		}
		g.nodes = append(g.nodes, source)
		for _, t := range s.Tables {
			g.hold(&api.GraphNode{
				Id: source.Id + "/" + t.Topic.Name, Role: "table", Name: t.String(), Inputs: []string{source.Id},
				Service: source.Service, Topic: t.Topic.Name, Problem: api.NewProblem(record.Stopped[t.Topic.Name]),
			})
		}
	}
	for _, v := range record.Pipeline.Views {
		g.addView(v)
	}
	for _, s := range record.Pipeline.Sinks {
		u, input := s.Unit(), g.holder(s.From)
		g.nodes = append(g.nodes, &api.GraphNode{
			Id: u.Name, Role: "sink", Name: s.Name, Kind: s.Kind, Inputs: []string{input},
			Units: []string{u.Name}, Service: u.Service, Target: s.Target(),
		})
	}
	return &api.GetGraphResponse{Nodes: g.nodes}, nil
}

type graph struct {
	nodes []*api.GraphNode
	// holders has the id of each topic's node.
	holders map[string]string
}

func (g *graph) hold(n *api.GraphNode) {
	g.nodes, g.holders[n.Topic] = append(g.nodes, n), n.Id
}

// holder returns the id of a topic's node, which it adds if the topic comes from outside.
func (g *graph) holder(topic string) string {
	if g.holders[topic] == "" {
		g.hold(&api.GraphNode{Id: "topic." + topic, Role: "topic", Name: topic, Kind: spec.Kafka, Topic: topic})
	}
	return g.holders[topic]
}

// addView adds one node for all of a view's stages.
func (g *graph) addView(v spec.View) {
	n := &api.GraphNode{
		Id: v.Unit(len(v.Stages) - 1).Name, Role: "view", Name: v.Name, Kind: v.Dialect,
		Service: spec.Joiner, Topic: v.Topic().Name, Sql: v.SQL, Problem: api.NewProblem(v.Broken),
	}
	var inner []string
	for i, stage := range v.Stages {
		for _, topic := range stage.Inputs {
			if !slices.Contains(inner, topic) && !slices.Contains(n.Inputs, g.holder(topic)) {
				n.Inputs = append(n.Inputs, g.holder(topic))
			}
		}
		n.Units, inner = append(n.Units, v.Unit(i).Name), append(inner, stage.Output.Name)
	}
	g.hold(n)
}
