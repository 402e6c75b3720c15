package coordinator

import (
	"context"

	"braid/pkg/api"
)

// ListNames implements ControlService. It answers from memory, so it is quick even while Kafka is down.
func (c *Coordinator) ListNames(_ context.Context, request *api.ListNamesRequest) (*api.ListNamesResponse, error) {
	response := &api.ListNamesResponse{}
	for _, d := range c.Catalog.Pipelines() {
		if response.Pipelines = append(response.Pipelines, d.Name); d.Name != request.Name {
			continue
		}
		for _, source := range d.Sources {
			for _, t := range source.Tables {
				if name := source.Name + "." + t.String(); t.Topic.Foreign {
					response.Topics = append(response.Topics, name)
				} else {
					response.Tables = append(response.Tables, name)
				}
			}
		}
		for _, v := range d.Views {
			response.Views = append(response.Views, v.Name)
		}
		for _, s := range d.Sinks {
			response.Sinks = append(response.Sinks, s.Name)
		}
	}
	return response, nil
}
