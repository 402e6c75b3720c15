package registryapi

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"braid/pkg/registry"
	"braid/services/control/jsonhttp"
)

type object = map[string]any

var routes = map[string]call{
	"GET /{$}":           fixed(object{}),
	"GET /contexts":      fixed([]string{"."}),
	"GET /schemas/types": fixed([]string{registry.AvroType, registry.ProtobufType}),

	"GET /schemas":                   reading(listSchemas),
	"GET /schemas/ids/{id}":          reading(schemaByID),
	"GET /schemas/ids/{id}/schema":   bare(reading(schemaByID)),
	"GET /schemas/ids/{id}/versions": reading(versionsByID),
	"GET /schemas/ids/{id}/subjects": reading(subjectsByID),

	"GET /subjects":                                           reading(listSubjects),
	"POST /subjects/{subject}":                                withSchema(lookUp),
	"DELETE /subjects/{subject}":                              deleteSubject,
	"GET /subjects/{subject}/versions":                        reading(listVersions),
	"POST /subjects/{subject}/versions":                       withSchema(register),
	"GET /subjects/{subject}/versions/{version}":              reading(getVersion),
	"GET /subjects/{subject}/versions/{version}/schema":       bare(reading(getVersion)),
	"GET /subjects/{subject}/versions/{version}/referencedby": reading(referencedBy),
	"DELETE /subjects/{subject}/versions/{version}":           deleteVersion,

	"POST /compatibility/subjects/{subject}/versions":           withSchema(check),
	"POST /compatibility/subjects/{subject}/versions/{version}": withSchema(check),

	"GET /config":              reading(getLevel),
	"GET /config/{subject}":    reading(getLevel),
	"PUT /config":              setLevel,
	"PUT /config/{subject}":    setLevel,
	"DELETE /config":           clearLevel,
	"DELETE /config/{subject}": clearLevel,

	"GET /mode":           getMode,
	"GET /mode/{subject}": getMode,
	"PUT /mode":           setMode,
	"PUT /mode/{subject}": setMode,
}

func fixed(reply any) call { return func(request) (any, error) { return reply, nil } }

// schemaReply is a version, or with only Schema set a schema.
type schemaReply struct {
	Subject string `json:"subject,omitempty"`
	Version int    `json:"version,omitempty"`
	ID      int    `json:"id,omitempty"`
	Type    string `json:"schemaType"`
	Schema  string `json:"schema"`
	MaxID   int    `json:"maxId,omitempty"`
}

func replyOf(v registry.Version) schemaReply {
	return schemaReply{Subject: v.Subject, Version: v.Version, ID: v.ID, Type: registry.TypeOf(v.Schema), Schema: v.Schema}
}

// bare answers with the schema itself in place of c's schemaReply.
func bare(c call) call {
	return func(r request) (any, error) {
		reply, err := c(r)
		if err != nil {
			return nil, err
		}
		schema := reply.(schemaReply)
		if schema.Type == registry.ProtobufType {
			return jsonhttp.Text(schema.Schema), nil
		}
		return json.RawMessage(schema.Schema), nil
	}
}

func (r request) listed(subject string) bool {
	prefix := r.URL.Query().Get("subjectPrefix")
	return strings.HasPrefix(subject, strings.TrimPrefix(prefix, ":*:")) // that is, in any context
}

func listSchemas(r request, s *registry.State) (any, error) {
	all, replies := s.All(r.flag("deleted")), []schemaReply{}
	for i, v := range all {
		if latest := i == len(all)-1 || all[i+1].Subject != v.Subject; r.listed(v.Subject) && (latest || !r.flag("latestOnly")) {
			replies = append(replies, replyOf(v))
		}
	}
	return page(r, replies), nil
}

func (r request) uses(s *registry.State, deleted bool) ([]registry.Version, error) {
	id, err := strconv.Atoi(r.PathValue("id"))
	if err != nil {
		return nil, registry.Errorf(registry.NoSchema, "A schema's id is a number, not %q", r.PathValue("id"))
	}
	return s.Uses(id, deleted)
}

func schemaByID(r request, s *registry.State) (any, error) {
	uses, err := r.uses(s, true)
	if err != nil {
		return nil, err
	}
	reply := replyOf(registry.Version{Schema: uses[0].Schema})
	if r.flag("fetchMaxId") {
		reply.MaxID = s.MaxID()
	}
	return reply, nil
}

func versionsByID(r request, s *registry.State) (any, error) {
	uses, err := r.uses(s, r.flag("deleted"))
	replies := make([]object, len(uses))
	for i, v := range uses {
		replies[i] = object{"subject": v.Subject, "version": v.Version}
	}
	return page(r, replies), err
}

func subjectsByID(r request, s *registry.State) (any, error) {
	uses, err := r.uses(s, r.flag("deleted"))
	names := make([]string, len(uses))
	for i, v := range uses {
		names[i] = v.Subject
	}
	return page(r, slices.Compact(names)), err
}

func listSubjects(r request, s *registry.State) (any, error) {
	only := r.flag("deletedOnly")
	return page(r, slices.DeleteFunc(s.Subjects(only || r.flag("deleted")), func(name string) bool {
		_, err := s.Versions(name, false)
		return !r.listed(name) || only && err == nil
	})), nil
}

func listVersions(r request, s *registry.State) (any, error) {
	only := r.flag("deletedOnly")
	versions, err := s.Versions(r.subject(), only || r.flag("deleted"))
	versions = slices.DeleteFunc(versions, func(v registry.Version) bool { return only && !v.Deleted() })
	return page(r, registry.Numbers(versions)), err
}

func getVersion(r request, s *registry.State) (any, error) {
	number, err := r.version()
	if err != nil {
		return nil, err
	}
	v, err := s.Version(r.subject(), number, r.flag("deleted"))
	return replyOf(v), err
}

// referencedBy is always empty, since schemas with references are refused.
func referencedBy(r request, s *registry.State) (any, error) {
	_, err := getVersion(r, s)
	return []int{}, err
}

func lookUp(given submission) call {
	return reading(func(r request, s *registry.State) (any, error) {
		v, err := s.Lookup(r.subject(), given.Schema, r.flag("deleted"))
		return replyOf(v), err
	})
}

func register(given submission) call {
	if given.id > 0 {
		// Records that carry that id would be misread if the schema got another.
		return reading(func(r request, s *registry.State) (any, error) {
			if v, _ := s.Lookup(r.subject(), given.Schema, false); v.ID != given.id {
				return nil, registry.Errorf(registry.NotPermitted, "This registry cannot import a schema under a chosen id: leave out \"id\", or keep the registry that gave it")
			}
			return object{"id": given.id}, nil
		})
	}
	return func(r request) (any, error) {
		id, err := r.store.Add(r.Context(), r.subject(), given.Schema)
		return object{"id": id}, err
	}
}

// check compares a schema with one version, or as registering it would.
func check(given submission) call {
	return reading(func(r request, s *registry.State) (any, error) {
		versions, _ := s.Versions(r.subject(), false)
		if r.PathValue("version") != "" {
			number, err := r.version()
			if err != nil {
				return nil, err
			}
			// Anything may follow the latest version of a subject that has none.
			if v, err := s.Version(r.subject(), number, false); err == nil {
				versions = []registry.Version{v}
			} else if number != registry.Latest {
				return nil, err
			}
		}
		conflicts := s.Level(r.subject()).Conflicts(given.Schema, versions)
		return object{"is_compatible": len(conflicts) == 0, "messages": conflicts}, nil
	})
}

func deleteSubject(r request) (any, error) {
	return r.store.DeleteSubject(r.Context(), r.subject(), r.flag("permanent"))
}

func deleteVersion(r request) (any, error) {
	number, err := r.version()
	if err != nil {
		return nil, err
	}
	return r.store.DeleteVersion(r.Context(), r.subject(), number, r.flag("permanent"))
}

func getLevel(r request, s *registry.State) (any, error) {
	if _, err := s.OwnLevel(r.subject()); err != nil && !r.flag("defaultToGlobal") {
		return nil, err
	}
	return object{"compatibilityLevel": s.Level(r.subject())}, nil
}

func setLevel(r request) (any, error) {
	var body struct {
		Compatibility string  `json:"compatibility"`
		Default       ruleSet `json:"defaultRuleSet"`
		Override      ruleSet `json:"overrideRuleSet"`
	}
	if err := r.decode(&body); err != nil {
		return nil, err
	} else if body.Default.hasRules() || body.Override.hasRules() {
		return nil, errRules
	}
	level, err := registry.ParseLevel(body.Compatibility)
	if err != nil {
		return nil, err
	}
	return object{"compatibility": level}, r.store.SetLevel(r.Context(), r.subject(), level)
}

func clearLevel(r request) (any, error) {
	was, err := r.store.ClearLevel(r.Context(), r.subject())
	return object{"compatibilityLevel": was}, err
}

func getMode(r request) (any, error) {
	if r.subject() != registry.Global && !r.flag("defaultToGlobal") {
		return nil, registry.Errorf(registry.NoSubjectMode, "Subject '%s' does not have subject-level mode configured", r.subject())
	}
	return object{"mode": "READWRITE"}, nil
}

func setMode(request) (any, error) {
	return nil, registry.Errorf(registry.NotPermitted, "This registry's mode is always READWRITE")
}
