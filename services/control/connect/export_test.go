package connect

import "github.com/goccy/go-yaml"

// File returns the pipeline file that does what the connector does.
func (t *Translation) File() string { return t.marshal(yaml.IndentSequence(true)) }
