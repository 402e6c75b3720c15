package pipefile

import "encoding/json"

// Connector is the Kind of a pipeline that was made through Kafka Connect's API.
const Connector = "connector"

// Origin says what made a file that no user wrote. Only its like may replace that file.
type Origin struct {
	Kind string `json:"kind"`
	// Data is the maker's own record, which holds no password.
	Data json.RawMessage `json:"data,omitempty"`
}

// Maker returns the Kind of the file's Origin, or "pipeline file".
func (f *File) Maker() string {
	if f.Origin == nil {
		return "pipeline file"
	}
	return f.Origin.Kind
}
