package pipefile

import (
	"encoding/json"
	"maps"
	"reflect"
	"strings"

	"braid/pkg/spec"
)

// object is a JSON Schema, or a map of them.
type object = map[string]any

// Schema returns a JSON Schema for editors. It accepts every file that Parse does. It refuses unknown
// and missing settings, and values of the wrong form, but leaves ranges and most relations between settings to Parse.
func Schema() ([]byte, error) {
	w := schemaWriter{defined: object{}}
	root := w.mapping("pipeline", pipelineSettings, "")
	maps.Copy(root, object{"$schema": "http://json-schema.org/draft-07/schema#", "title": "Braid pipeline", "definitions": w.defined})
	text, err := json.MarshalIndent(root, "", "  ")
	return append(text, '\n'), err
}

type schemaWriter struct{ defined object }

// define returns a reference to a schema. The kind is part of its name only if another kind's differs.
func (w schemaWriter) define(name, kind string, schema object) object {
	if other, taken := w.defined[name]; taken && !reflect.DeepEqual(other, schema) {
		name += "." + kind
	}
	w.defined[name] = schema
	return object{"$ref": "#/definitions/" + name}
}

func (w schemaWriter) properties(owner string, all definitions, kind string) object {
	properties := object{}
	for _, d := range all.of(kind) {
		value := w.value(d, kind)
		value["description"] = d.help
		properties[d.key] = w.define(owner+"."+d.key, kind, value)
	}
	return properties
}

func (w schemaWriter) mapping(owner string, all definitions, kind string) object {
	schema := object{"type": "object", "properties": w.properties(owner, all, kind), "additionalProperties": false}
	var required []string
	for _, d := range all.of(kind) {
		if d.required {
			required = append(required, d.key)
		}
	}
	if required != nil {
		schema["required"] = required
	}
	return schema
}

// kinded describes a source or sink, whose settings may stand beside its kind or inside it.
func (w schemaWriter) kinded(role string, kinds, all definitions) object {
	var oneKind, rules []object
	named := object{}
	for _, kind := range kinds {
		inside := w.properties(role, all, kind.key)
		beside := maps.Clone(inside)
		beside[kind.key] = object{"type": []string{"object", "null"}, "properties": inside, "additionalProperties": false}
		then := object{"properties": beside, "additionalProperties": false}
		var needs []object
		for _, d := range all.of(kind.key) {
			if d.required {
				needs = append(needs, anyOf(having(d.key), object{"properties": object{kind.key: having(d.key)}}))
			}
		}
		if needs != nil {
			then["allOf"] = needs
		}
		named[kind.key] = object{"description": kind.help}
		oneKind, rules = append(oneKind, having(kind.key)), append(rules, object{"if": having(kind.key), "then": then})
	}
	return object{"type": "object", "properties": named, "anyOf": oneKind, "allOf": rules}
}

func (w schemaWriter) value(d definition, kind string) object {
	switch d.form {
	case aName:
		return nameSchema()
	case aPrefix:
		return scalarLike(validPrefix.String())
	case aChoice:
		return anyOf(object{"enum": d.choices}, inAnyCase(d.choices))
	case aFlag:
		return anyOf(object{"type": "boolean"}, inAnyCase(flagChoices))
	case aCount:
		return object{"type": []string{"integer", "string"}, "minimum": 1, "maximum": MaxPartitions, "pattern": `^\+?\d+$`}
	case aSize:
		return object{"type": []string{"number", "string"}, "pattern": sizePattern, "examples": []string{d.example}}
	case aDuration:
		return object{"type": "string", "pattern": `^[ +]*[\d.].*[hmsHMS] *$`, "examples": []string{d.example}}
	case someNames:
		return anyOf(anyScalar(), listOf(anyScalar()))
	case someSources:
		return section(w.kinded("source", sourceKinds, sourceSettings))
	case someViews:
		return section(anyOf(anyScalar(), w.mapping("view", viewSettings, "")))
	case someSinks:
		return section(w.kinded("sink", sinkKinds, sinkSettings))
	case someTables:
		table := w.mapping("table", tableSettings, kind)
		table["oneOf"] = []object{having("name"), having("match")}
		return listOf(anyOf(anyScalar(), table))
	case someRoutes:
		return listOf(w.mapping("route", routeSettings, ""))
	case someColumns:
		if kind == spec.Mongo {
			return mappingOf(anyOf(anyScalar(), w.mapping("column", columnSettings, "")))
		}
		return mappingOf(anyScalar())
	case someStages:
		return anyOf(object{"type": "string"}, listOf(object{"type": "object", "minProperties": 1, "maxProperties": 1, "propertyNames": object{"enum": documentStages}}))
	case aRecordKey:
		return anyOf(anyScalar(), listOf(anyScalar()), mappingOf(anyScalar()))
	}
	return anyScalar()
}

// scalarLike allows numbers and booleans too, since the parser takes any scalar as the text that was written.
func scalarLike(pattern string) object {
	return object{"type": []string{"string", "number", "boolean"}, "pattern": pattern}
}

func anyScalar() object { return scalarLike(`\S`) }

func nameSchema() object {
	return object{"type": []string{"string", "boolean"}, "pattern": validName.String(), "maxLength": maxName}
}

func section(each object) object {
	return object{"type": []string{"object", "null"}, "propertyNames": nameSchema(), "additionalProperties": each}
}

func listOf(each object) object { return object{"type": "array", "items": each} }

func mappingOf(each object) object { return object{"type": "object", "additionalProperties": each} }

func having(key string) object { return object{"type": "object", "required": []string{key}} }

func anyOf(schemas ...object) object { return object{"anyOf": schemas} }

// inAnyCase spells out both cases, since a JSON Schema's patterns have no flags.
func inAnyCase(words []string) object {
	var pattern strings.Builder
	for _, r := range strings.Join(words, "|") {
		if letter := string(r); letter != strings.ToUpper(letter) {
			pattern.WriteString("[" + letter + strings.ToUpper(letter) + "]")
		} else {
			pattern.WriteRune(r)
		}
	}
	return object{"type": "string", "pattern": "^(" + pattern.String() + ")$"}
}
