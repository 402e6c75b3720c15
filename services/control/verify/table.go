package verify

import (
	"context"
	"errors"
	"io"

	"braid/pkg/api"
	"braid/pkg/catalog"
	"braid/pkg/row"
)

// readTable fills a table's expected rows from its database.
func (v *run) readTable(ctx context.Context, r *relation) error {
	v.begin("reading %s", r.name())
	conn, err := v.replica(ctx, r.source.Unit())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := api.NewSourceRowsServiceClient(conn).ReadTable(ctx, &api.ReadTableRequest{PipelineJson: catalog.PipelineJSON(v.excerpts.Topic(r.topic.Name)), Source: r.source.Name, Topic: r.topic.Name})
	var key row.Row
	for err == nil {
		var response *api.ReadTableResponse
		response, err = stream.Recv()
		if estimate := response.GetRowsEstimated(); estimate > 0 {
			v.estimate = estimate
			v.show()
		}
		for _, read := range response.GetRows() {
			if key = row.Decode(key[:0], read.Key); read.Problem != nil {
				v.causes.set(r.topic.Name, string(r.identify(key)), place{r.topic.Name, key.String()}, read.Problem.Err())
			} else {
				r.expect(r.identify(key), entry{key: read.Key, value: read.Value})
			}
		}
		v.count(len(response.GetRows()))
	}
	if errors.Is(err, io.EOF) {
		return v.disk.err
	}
	return about(r.source.Unit(), err)
}
