package pipefile

import (
	"braid/pkg/secret"
	"braid/pkg/spec"
)

var sinkKinds = []string{spec.Mongo}

// Sink is a target.
type Sink struct {
	Name                Text              `json:"name"`
	Kind                string            `json:"kind"`
	From                Text              `json:"from"`
	Connection          secret.Connection `json:"connection"`
	Database            string            `json:"database,omitempty"`
	Collection          string            `json:"collection,omitempty"`
	Adopt               bool              `json:"adopt,omitempty"`
	DropSubMilliseconds bool              `json:"drop_sub_milliseconds,omitempty"`
	// Unusable says that a mistake was reported which leaves the target unknown.
	Unusable bool `json:"-"`
}

func (r *reader) sink(e entry) Sink {
	kind, s := r.open(e, "sink", sinkKinds, func(string) []string {
		return []string{"from", "url", "database", "collection", "adopt", "drop_sub_milliseconds"}
	})
	sink := Sink{Name: e.key, Kind: kind, Adopt: s.flag("adopt"), DropSubMilliseconds: s.flag("drop_sub_milliseconds"), Unusable: true}
	if e.value.kind == mapping {
		sink.From = s.required("from", "VIEW")
	}
	if kind != "" {
		var usable bool
		sink.Connection, usable = s.connection()
		sink.Database, sink.Collection = s.required("database", "NAME").Value, s.required("collection", "NAME").Value
		sink.Unusable = !usable || sink.Database == "" || sink.Collection == ""
	}
	return sink
}
