package pipefile

// Sharing is the settings of a sink that writes into a target beside whatever else is there.
type Sharing struct {
	Shared bool `json:"shared,omitempty"`
	// Key names the columns of a record's value that identify its row.
	Key         []Text `json:"key,omitempty"`
	KeepDeleted bool   `json:"keep_deleted,omitempty"`
	NestedID    bool   `json:"nested_id,omitempty"`
	// Formats and RecordKey describe a topic that no source lists. Only a plain key's column has a Type.
	Formats   Formats  `json:"formats,omitzero"`
	RecordKey []Column `json:"record_key,omitempty"`

	// Only a connector sets the rest. Extended says that the records are MongoDB's Extended JSON.
	Extended bool `json:"extended,omitempty"`
	// Match makes the sink stand for one on each topic that matches it, and Routes rename that topic for its target.
	Match  string  `json:"match,omitempty"`
	Routes []Route `json:"routes,omitempty"`
}

func (s *settings) sharing() Sharing {
	sharing := Sharing{Shared: s.flag("shared"), Key: s.names("key"), KeepDeleted: s.flag("keep_deleted"), NestedID: s.flag("nested_id"), Formats: s.formats()}
	if n := s.values["record_key"]; n != nil && n.kind == mapping {
		for _, e := range n.entries {
			sharing.RecordKey = append(sharing.RecordKey, s.column(e, ""))
		}
	} else {
		for _, name := range s.names("record_key") {
			sharing.RecordKey = append(sharing.RecordKey, Column{Name: name})
		}
	}
	for _, d := range s.known {
		if n := s.values[d.key]; n != nil && d.shared && !sharing.Shared {
			s.report(n.Place, "file.value", d.key+" is a setting of a shared sink", "add shared: true, or describe the topic in a kafka source and reshape it in a view")
		}
	}
	return sharing
}
