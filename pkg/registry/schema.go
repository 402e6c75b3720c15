package registry

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/avro"

	"braid/pkg/format"
)

// Schema is a valid Avro or Protobuf schema.
type Schema struct {
	text string
	// digest is the same for texts that differ only in spacing and the order of members.
	digest string
	// parsed is nil for Protobuf.
	parsed *avro.Schema
}

// The types of schema, as the Schema Registry API names them.
const (
	AvroType     = "AVRO"
	ProtobufType = "PROTOBUF"
)

// TypeOf returns the type of a valid schema. Avro's are JSON, and Protobuf's never are.
func TypeOf(text string) string {
	if json.Valid([]byte(text)) {
		return AvroType
	}
	return ProtobufType
}

// ParseAs checks a schema of either type. Without a type it is Avro's.
func ParseAs(schemaType, text string) (*Schema, error) {
	if schemaType != ProtobufType {
		return ParseSchema(text)
	}
	if err := format.CheckProtobuf(text); err != nil {
		return nil, Errorf(InvalidSchema, "The schema is not valid Protobuf: %v", err)
	}
	sum := sha256.Sum256([]byte(text))
	return &Schema{text: text, digest: hex.EncodeToString(sum[:])}, nil
}

// ParseSchema checks an Avro schema.
func ParseSchema(text string) (*Schema, error) {
	var compact bytes.Buffer
	if err := json.Compact(&compact, []byte(text)); err != nil {
		return nil, Errorf(InvalidSchema, "The schema is not JSON: %v", err)
	}
	parsed, err := avro.Parse(text)
	if err != nil {
		return nil, Errorf(InvalidSchema, "The schema is not valid Avro: %v", err)
	}
	var tree any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&tree); err != nil {
		return nil, err
	}
	if object, ok := tree.(map[string]any); ok && len(object) == 1 {
		tree = object["type"] // {"type": "string"} is "string"
	}
	hash := sha256.New()
	if err := json.NewEncoder(hash).Encode(tree); err != nil {
		return nil, err
	}
	return &Schema{compact.String(), hex.EncodeToString(hash.Sum(nil)), parsed}, nil
}

// Level is a rule for which new versions a subject accepts.
type Level string

const (
	defaultLevel Level = "BACKWARD"
	noChecks     Level = "NONE"
)

var levels = []Level{noChecks, defaultLevel, "BACKWARD_TRANSITIVE", "FORWARD", "FORWARD_TRANSITIVE", "FULL", "FULL_TRANSITIVE"}

// ParseLevel reads a compatibility level in any letter case.
func ParseLevel(name string) (Level, error) {
	level := Level(strings.ToUpper(name))
	if !slices.Contains(levels, level) {
		return "", Errorf(InvalidLevel, "The compatibility level must be one of %v", levels)
	}
	return level, nil
}

// Conflicts says why schema may not follow the versions, given oldest first. It is empty if it may.
func (l Level) Conflicts(schema *Schema, versions []Version) []string {
	direction, transitive := strings.CutSuffix(string(l), "_TRANSITIVE")
	if !transitive {
		versions = versions[max(len(versions)-1, 0):]
	}
	conflicts := []string{}
	if l == noChecks {
		return conflicts
	}
	next := schema.parsed
	if next != nil {
		next = asJavaJudges(next)
	}
	for _, v := range versions {
		if next == nil || TypeOf(v.Schema) == ProtobufType {
			if err := format.CompareProtobuf(v.Schema, schema.text); err != nil {
				conflicts = append(conflicts, fmt.Sprintf("the new schema and version %d cannot read each other's data: %v", v.Version, err))
			}
			continue
		}
		old, err := avro.Parse(v.Schema)
		if err != nil {
			return append(conflicts, fmt.Sprintf("version %d cannot be parsed: %v", v.Version, err))
		}
		old = asJavaJudges(old)
		if err := avro.CheckCompatibility(old, next); err != nil && direction != "FORWARD" {
			conflicts = append(conflicts, fmt.Sprintf("the new schema cannot read data written with version %d: %v", v.Version, err))
		}
		if err := avro.CheckCompatibility(next, old); err != nil && direction != "BACKWARD" {
			conflicts = append(conflicts, fmt.Sprintf("version %d cannot read data written with the new schema: %v", v.Version, err))
		}
	}
	return conflicts
}

// asJavaJudges rewrites a schema so that the Avro library's verdicts on it are those of Java's, whose readers the levels protect.
func asJavaJudges(schema *avro.Schema) *avro.Schema {
	root := schema.Root()
	if !adjust(root) {
		return schema
	}
	if adjusted, err := root.Schema(); err == nil {
		return adjusted
	}
	return schema
}

// adjust reports whether it changed anything.
func adjust(n *avro.SchemaNode) (changed bool) {
	if n == nil {
		return false
	}
	// A decimal's precision may change. Java lets its scale change too, and then misreads every value.
	if n.Type == "bytes" && n.Precision > 0 {
		n.Precision, changed = 1<<16, true
	}
	// The library would match a short alias in any namespace.
	for i, alias := range n.Aliases {
		if !strings.Contains(alias, ".") {
			n.Aliases[i], changed = n.Namespace+"."+alias, true
		}
	}
	for i := range n.Fields {
		f := &n.Fields[i]
		// The library would give a field a default if its union starts with null.
		if branches := f.Type.Branches; !f.HasDefault && len(branches) > 1 && branches[0].Type == "null" {
			f.Type.Branches, changed = slices.Concat(branches[1:], branches[:1]), true
		}
		changed = adjust(&f.Type) || changed
	}
	for i := range n.Branches {
		changed = adjust(&n.Branches[i]) || changed
	}
	return adjust(n.Items) || adjust(n.Values) || changed
}
