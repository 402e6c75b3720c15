package coordinator

import (
	"context"
	"encoding/json"

	"google.golang.org/grpc"

	"braid/pkg/api"
	"braid/pkg/bus"
	"braid/pkg/format"
	"braid/pkg/spec"
)

// world is the resolver's view of the deployment.
type world struct {
	format.Catalog
	c *Coordinator
}

func (w world) DescribeSource(ctx context.Context, source spec.Source, tables []*api.TableName) (*api.DescribeSourceResponse, error) {
	return w.c.describeSource(ctx, source, tables, false)
}

func (c *Coordinator) describeSource(ctx context.Context, source spec.Source, tables []*api.TableName, foreignKeys bool) (*api.DescribeSourceResponse, error) {
	response, err := askService(ctx, c, source.Unit().Service, func(ctx context.Context, conn *grpc.ClientConn) (*api.DescribeSourceResponse, error) {
		return api.NewCaptureServiceClient(conn).DescribeSource(ctx, &api.DescribeSourceRequest{SourceJson: asJSON(source), Tables: tables, ForeignKeys: foreignKeys})
	})
	return response, about(source.Unit().Name, err).Err()
}

func (w world) DescribeTopic(ctx context.Context, name string) (int, string, error) {
	found, err := w.c.Cluster.Describe(ctx, name)
	if err != nil || len(found) == 0 {
		return 0, "", err
	}
	retentions, err := w.c.Cluster.Retentions(ctx, name)
	return found[name].Partitions, retentions[name].Policy, err
}

func asJSON(plainData any) string {
	text, err := json.Marshal(plainData)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// peek implements resolve.Resolver's Peek.
func (c *Coordinator) peek(ctx context.Context, topic string, learn func(key, value []byte) bool) error {
	const latest, furthest = 100, 10_000
	found, err := c.Cluster.Describe(ctx, topic)
	if err != nil || len(found) == 0 {
		return err
	}
	partitions := found[topic].Whole()
	ends, err := c.Cluster.Ends(ctx, partitions...)
	if err != nil {
		return err
	}
	starts, err := c.Cluster.Starts(ctx, partitions...)
	learnt := false
	for back := int64(latest); err == nil && !learnt && back <= furthest; back *= latest {
		from := bus.Offsets{}
		for p, end := range ends {
			if end > starts[p] {
				from[p] = max(starts[p], end-back)
			}
		}
		if len(from) == 0 {
			break
		}
		_, err = c.Cluster.ReadToEnd(ctx, from, func(records []bus.Record) error {
			for _, r := range records {
				learnt = learn(r.Key, r.Value)
			}
			return nil
		})
	}
	return err
}
