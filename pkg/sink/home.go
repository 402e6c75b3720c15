package sink

import (
	"context"
	"fmt"

	"braid/pkg/catalog"
	"braid/pkg/problem"
)

// The checkpoints of a Local target are on whatever disk a replica is given, so
// one with another disk would find none, and write its partitions again. The
// catalog therefore records which ledger each partition was last written under.

// homeName stands in the catalog for this sink and target.
func (b *binding) homeName() string {
	return fmt.Sprintf("%s %s %s", b.owner.PipelineID, b.owner.Sink, b.target.Name())
}

// moveIn records the ledger as the home of the leased partitions. It returns a problem if one has another, until the user accepts that.
func (o *opener) moveIn(ctx context.Context, l *Ledger) error {
	if o.driver.Local == "" {
		return nil
	}
	if err := o.task.Catalog.Sync(ctx); err != nil {
		return err
	}
	accepted := o.task.Pipeline.Accepted
	var homes []catalog.Load
	var moved []int32
	for _, id := range o.task.Lease.Partitions {
		if was := o.task.Catalog.LastLoad(o.homeName(), id); was.Topic != "" && was.Home != l.Home {
			if accepted <= was.Accepted {
				return problem.New("sink.other_disk", "partition %d of %s has been written to another disk than this replica's, or its checkpoint is lost, so its rows would be repeated", id, o.binding).
					WithFix("give every replica the same %s; if that disk is gone for good, `braid resume --accept %s` writes again all that the topic holds", o.driver.Local, o.owner.Pipeline)
			}
			moved = append(moved, id)
		}
		homes = append(homes, catalog.Load{Topic: o.homeName(), Shard: id, Home: l.Home, Accepted: accepted})
	}
	if len(moved) > 0 {
		o.task.Notice("writing partitions %v of %s on this replica's disk, which may repeat rows that another has", moved, o.binding)
	}
	return o.task.Catalog.MarkLoaded(ctx, homes...)
}

// moveOut forgets the homes of a sink that is gone.
func (b *binding) moveOut(ctx context.Context, c *catalog.Catalog) error {
	if b.driver.Local == "" {
		return nil
	}
	if err := c.Sync(ctx); err != nil {
		return err
	}
	return c.ForgetLoads(ctx, b.homeName())
}
