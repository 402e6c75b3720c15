package spec

import "braid/pkg/secret"

// Sink is a target that is kept equal to a topic.
type Sink struct {
	Name       string            `json:"name"`
	Kind       string            `json:"kind"`
	From       string            `json:"from"`
	Connection secret.Connection `json:"connection"`
	Database   string            `json:"database,omitempty"`
	Collection string            `json:"collection,omitempty"`
	// Adopt allows taking over a target that holds data which Braid did not write.
	Adopt bool `json:"adopt,omitempty"`
	// DropSubMilliseconds leaves out the _braid field that holds a timestamp's finer digits.
	DropSubMilliseconds bool `json:"drop_sub_milliseconds,omitempty"`
}

// Unit returns the unit that writes the sink.
func (s Sink) Unit() Unit { return Unit{"sink." + s.Name, s.Kind + "-sink"} }
