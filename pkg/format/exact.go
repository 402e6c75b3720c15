package format

import "braid/pkg/row"

// Convert gives a value that is no array or object in another type, if nothing is lost by that.
func Convert(to *row.Type, v row.Value) (row.Value, bool) { return convert(nil, to, v) }
