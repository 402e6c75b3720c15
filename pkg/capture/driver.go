package capture

import (
	"net"
	"time"

	"braid/pkg/row"
)

// TableNames returns the names of the captured tables, in order.
func (c Config) TableNames() []TableName {
	names := make([]TableName, len(c.Source.Tables))
	for i, t := range c.Source.Tables {
		names[i] = NameOf(t)
	}
	return names
}

// Retype gives a value the type that its column has since been changed to. If that cannot hold it, it is returned as Text.
func Retype(v row.Value, to *row.Type) (_ row.Value, ok bool) {
	text := v.String()
	if retyped, err := row.Parse(to, text); err == nil {
		return retyped, true
	}
	return row.NewString(row.Text, text), false
}

// PatientReader reads a log from a server that is never silent for longer than Patience, and fails if it is.
type PatientReader struct {
	Conn     net.Conn
	Patience time.Duration
}

func (r PatientReader) Read(p []byte) (int, error) {
	if err := r.Conn.SetReadDeadline(time.Now().Add(r.Patience)); err != nil {
		return 0, err
	}
	return r.Conn.Read(p)
}
