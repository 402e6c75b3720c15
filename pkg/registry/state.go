package registry

import (
	"cmp"
	"maps"
	"slices"
)

// Latest is the number that stands for a subject's newest version.
const Latest = -1

// Global is the subject whose compatibility level serves those that have none of their own.
const Global = ""

// Version is one schema of a subject.
type Version struct {
	Subject string `json:"subject"`
	Version int    `json:"version"`
	ID      int    `json:"id"`
	Schema  string `json:"schema"`
	// deleted is set by a soft delete. A permanent one removes the Version.
	deleted bool
}

// Deleted reports whether the version was deleted softly.
func (v Version) Deleted() bool { return v.deleted }

type subject struct {
	versions []Version
	level    Level
	// revision counts the commands that have changed the subject.
	revision int
}

// State is the registry at one point of its log. Where its methods take
// deleted, that makes them see soft-deleted versions too.
type State struct {
	schemas  []string // by id, from 1
	ids      map[string]int
	subjects map[string]subject
}

// commandFormat is the version of command that this program writes, and the newest that it reads.
const commandFormat = 1

// The actions of commands.
const (
	actRegister = "register"
	actDelete   = "delete" // softly
	actRemove   = "remove" // for good
	actSetLevel = "set_level"
)

// command is one record of the log. Its writer has already judged it against
// the state, so applying it needs no Avro and gives the same result in every release.
type command struct {
	Format  int    `json:"format"`
	Action  string `json:"action"`
	Subject string `json:"subject"`
	// Expect is the revision that the writer judged it against. At any other it does nothing.
	Expect   int    `json:"expect"`
	Schema   string `json:"schema,omitempty"`
	Digest   string `json:"digest,omitempty"`
	Versions []int  `json:"versions,omitempty"`
	Level    Level  `json:"level,omitempty"`
}

func newState() *State { return &State{ids: map[string]int{}, subjects: map[string]subject{}} }

// revision grows whenever anything changes that a command on the subject depends on.
func (s *State) revision(name string) int {
	return s.subjects[name].revision + s.subjects[Global].revision
}

// apply reports whether the command took effect.
func (s *State) apply(c *command) bool {
	if c.Expect != s.revision(c.Subject) {
		return false
	}
	sub := s.subjects[c.Subject]
	chosen := func(v Version) bool { return slices.Contains(c.Versions, v.Version) }
	switch c.Action {
	case actRegister:
		if s.ids[c.Digest] == 0 {
			s.schemas = append(s.schemas, c.Schema)
			s.ids[c.Digest] = len(s.schemas)
		}
		id, number := s.ids[c.Digest], 1
		if len(sub.versions) > 0 {
			number += sub.versions[len(sub.versions)-1].Version
		}
		sub.versions = append(sub.versions, Version{Subject: c.Subject, Version: number, ID: id, Schema: s.schemas[id-1]})
	case actDelete:
		for i, v := range sub.versions {
			sub.versions[i].deleted = v.deleted || chosen(v)
		}
	case actRemove:
		if sub.versions = slices.DeleteFunc(sub.versions, chosen); len(sub.versions) == 0 {
			sub.level = ""
		}
	case actSetLevel:
		sub.level = c.Level
	default:
		return false
	}
	sub.revision++
	s.subjects[c.Subject] = sub
	return true
}

// Subjects returns the subjects' names in order.
func (s *State) Subjects(deleted bool) []string {
	names := []string{}
	for _, name := range slices.Sorted(maps.Keys(s.subjects)) {
		if _, err := s.Versions(name, deleted); err == nil {
			names = append(names, name)
		}
	}
	return names
}

// Versions returns a subject's versions, oldest first.
func (s *State) Versions(name string, deleted bool) ([]Version, error) {
	versions := slices.DeleteFunc(slices.Clone(s.subjects[name].versions), func(v Version) bool { return v.deleted && !deleted })
	if len(versions) == 0 {
		return nil, Errorf(NoSubject, "Subject '%s' not found.", name)
	}
	return versions, nil
}

// Version returns one version of a subject.
func (s *State) Version(name string, number int, deleted bool) (Version, error) {
	versions, err := s.Versions(name, deleted)
	if err != nil {
		return Version{}, err
	}
	for _, v := range slices.Backward(versions) {
		if v.Version == number || number == Latest {
			return v, nil
		}
	}
	return Version{}, Errorf(NoVersion, "Version %d not found.", number)
}

// Lookup returns the version of a subject that is this schema.
func (s *State) Lookup(name string, schema *Schema, deleted bool) (Version, error) {
	versions, err := s.Versions(name, deleted)
	if err != nil {
		return Version{}, err
	}
	for _, v := range slices.Backward(versions) {
		if v.ID == s.ids[schema.digest] {
			return v, nil
		}
	}
	return Version{}, Errorf(NoSchema, "Schema not found")
}

// All returns every version of every subject, by subject.
func (s *State) All(deleted bool) []Version {
	all := []Version{}
	for _, name := range slices.Sorted(maps.Keys(s.subjects)) {
		versions, _ := s.Versions(name, deleted)
		all = append(all, versions...)
	}
	return all
}

// Uses returns the versions that have a schema's id. A schema whose versions
// were all deleted permanently is not found.
func (s *State) Uses(id int, deleted bool) ([]Version, error) {
	uses := slices.DeleteFunc(s.All(true), func(v Version) bool { return v.ID != id })
	if len(uses) == 0 {
		return nil, Errorf(NoSchema, "Schema %d not found", id)
	}
	return slices.DeleteFunc(uses, func(v Version) bool { return v.deleted && !deleted }), nil
}

// MaxID returns the newest schema's id.
func (s *State) MaxID() int { return len(s.schemas) }

// Level returns the compatibility level in force for a subject.
func (s *State) Level(name string) Level {
	return cmp.Or(s.subjects[name].level, s.subjects[Global].level, defaultLevel)
}

// OwnLevel returns the level that was set for the subject itself.
func (s *State) OwnLevel(name string) (Level, error) {
	if name != Global && s.subjects[name].level == "" {
		return "", Errorf(NoSubjectLevel, "Subject '%s' does not have subject-level compatibility configured", name)
	}
	return s.Level(name), nil
}

// Numbers returns the versions' numbers.
func Numbers(versions []Version) []int {
	numbers := make([]int, len(versions))
	for i, v := range versions {
		numbers[i] = v.Version
	}
	return numbers
}
