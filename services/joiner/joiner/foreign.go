package joiner

import (
	"strings"

	"braid/pkg/problem"
)

// foreignIDs names the present incarnations of the table topics that others write.
func (w *worker) foreignIDs() (ids string) {
	for _, in := range w.inputs {
		if !in.topic.Sharded() {
			ids += in.info.ID + " "
		}
	}
	return ids
}

// checkForeignTables stops the stage if such a topic was made again since its last
// load. Nothing says when that one is whole, and reading it early would empty the view.
func (w *worker) checkForeignTables() error {
	for _, shard := range w.task.Lease.Partitions {
		last := w.task.Catalog.LastLoad(w.spec().Output.Name, shard)
		if last.Generation != w.spec().Output.Generation || last.Accepted < w.task.Pipeline.Accepted {
			continue
		}
		for _, in := range w.inputs {
			if !in.topic.Sharded() && !strings.Contains(last.ForeignIDs, in.info.ID) {
				return problem.New("view.topic_replaced", "topic %s was deleted and made again, and view %s would lose the rows that it lacks", in.topic.Name, w.view.Name).
					WithFix("once the topic is filled, run `braid resume --accept %s`", w.task.Pipeline.Name)
			}
		}
	}
	return nil
}
