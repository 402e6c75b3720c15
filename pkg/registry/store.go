package registry

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"braid/pkg/bus"
	"braid/pkg/problem"
)

// mostSubjectBytes leaves room for a topic's name and a record's together.
const mostSubjectBytes = 1024

// journal is the part of bus.Log that a Store uses.
type journal interface {
	Sync(ctx context.Context) error
	Append(ctx context.Context, key, value []byte) error
	Close()
}

// Store is the registry kept in the topic PREFIX.schemas. A writer appends a
// command that names the revision it saw, reads the log up to that command,
// and tries again if another writer came first.
type Store struct {
	log journal

	mu    sync.RWMutex
	state *State
	// pending has, by key, whether each command that is being written here has taken effect.
	pending map[string]bool
	// stuck is set at a command that is too new. Nothing after it can be applied.
	stuck error
}

func newStore() *Store { return &Store{state: newState(), pending: map[string]bool{}} }

// Topic returns the name of a Store's topic.
func Topic(cluster *bus.Cluster) string { return cluster.Name("schemas") }

// OpenStore makes the topic if need be, and returns once it has read it.
func OpenStore(ctx context.Context, cluster *bus.Cluster) (*Store, error) {
	s := newStore()
	log, err := cluster.OpenLog(ctx, Topic(cluster), s.apply)
	if err != nil {
		return nil, fmt.Errorf("read the schema registry's topic: %w", err)
	}
	s.log = log
	if err := s.Read(ctx, func(*State) error { return nil }); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close stops following the topic.
func (s *Store) Close() { s.log.Close() }

func (s *Store) apply(r bus.Record) {
	// A newer format may give other members other types, so the format is looked at before err.
	var c command
	err := json.Unmarshal(r.Value, &c)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.stuck != nil:
	case c.Format > commandFormat:
		s.stuck = problem.New("registry.newer_format", "topic %s has a record of format %d at offset %d, and this program reads up to format %d",
			r.Topic, c.Format, r.Offset, commandFormat).
			WithFix("upgrade this service to the release that the others run")
	case err != nil || c.Format < 1:
		slog.Warn("ignoring a record that is not a registry command", "topic", r.Topic, "offset", r.Offset)
	case s.state.apply(&c):
		if _, ours := s.pending[string(r.Key)]; ours {
			s.pending[string(r.Key)] = true
		}
	}
}

// Read calls look with a state that has every change made before the call. look must not keep it.
func (s *Store) Read(ctx context.Context, look func(*State) error) error {
	if err := s.log.Sync(ctx); err != nil {
		return fmt.Errorf("read the schema registry's topic: %w", err)
	}
	return s.peek(look)
}

// peek is Read with the state as far as it has been followed.
func (s *Store) peek(look func(*State) error) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.stuck != nil {
		return s.stuck
	}
	return look(s.state)
}

// change writes the command that decide returns for the subject, if any, and
// asks again for as long as other writers change the subject in between.
func (s *Store) change(ctx context.Context, subject string, decide func(*State) (*command, error)) error {
	var c *command
	look := func(state *State) (err error) {
		if c, err = decide(state); c != nil {
			c.Format, c.Subject, c.Expect = commandFormat, subject, state.revision(subject)
		}
		return err
	}
	// A command that comes of an outdated state does nothing, so only a refusal, or having nothing to do, needs a current one.
	for {
		if err := s.peek(look); err != nil || c == nil {
			if err = s.Read(ctx, look); err != nil || c == nil {
				return err
			}
		}
		if won, err := s.write(ctx, c); won || err != nil {
			return err
		}
	}
}

func (s *Store) write(ctx context.Context, c *command) (won bool, err error) {
	if len(c.Subject) > mostSubjectBytes || !utf8.ValidString(c.Subject) || strings.ContainsFunc(c.Subject, unicode.IsControl) {
		return false, Errorf(InvalidSubject, "A subject must be at most %d bytes of UTF-8, with no control characters", mostSubjectBytes)
	}
	value, err := json.Marshal(c)
	if err != nil {
		return false, err
	}
	key := rand.Text() // unique, so that compaction keeps every command
	s.mu.Lock()
	s.pending[key] = false
	s.mu.Unlock()
	if err = s.log.Append(ctx, []byte(key), value); err != nil {
		err = fmt.Errorf("write to the schema registry's topic: %w", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	won = s.pending[key]
	delete(s.pending, key)
	return won, err
}

// Add makes schema a subject's next version, unless it is one already, and
// returns its id. The subject's compatibility level must allow it.
func (s *Store) Add(ctx context.Context, subject string, schema *Schema) (int, error) {
	return s.add(ctx, subject, schema, true)
}

func (s *Store) add(ctx context.Context, subject string, schema *Schema, checked bool) (int, error) {
	err := s.change(ctx, subject, func(state *State) (*command, error) {
		if _, err := state.Lookup(subject, schema, false); err == nil {
			return nil, nil
		}
		if checked {
			versions, _ := state.Versions(subject, false)
			level := state.Level(subject)
			if conflicts := level.Conflicts(schema, versions); len(conflicts) > 0 {
				return nil, Errorf(Incompatible, "Schema being registered is incompatible with an earlier schema for subject %q at level %s: %s",
					subject, level, strings.Join(conflicts, "; "))
			}
		}
		return &command{Action: actRegister, Schema: schema.text, Digest: schema.digest}, nil
	})
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.state.ids[schema.digest], err
}

// SetLevel sets the compatibility level of a subject, or the Global one.
func (s *Store) SetLevel(ctx context.Context, subject string, level Level) error {
	return s.change(ctx, subject, func(*State) (*command, error) { return &command{Action: actSetLevel, Level: level}, nil })
}

// ClearLevel undoes SetLevel, and returns the level that was in force.
func (s *Store) ClearLevel(ctx context.Context, subject string) (was Level, err error) {
	err = s.change(ctx, subject, func(state *State) (_ *command, err error) {
		if was, err = state.OwnLevel(subject); err != nil {
			return nil, Errorf(NoSubject, "%v", err)
		}
		return &command{Action: actSetLevel}, nil
	})
	return was, err
}

func deletion(permanent bool, versions ...int) *command {
	if permanent {
		return &command{Action: actRemove, Versions: versions}
	}
	return &command{Action: actDelete, Versions: versions}
}

// DeleteSubject deletes all of a subject's versions and returns their numbers.
// A permanent delete must follow a soft one.
func (s *Store) DeleteSubject(ctx context.Context, subject string, permanent bool) (numbers []int, err error) {
	err = s.change(ctx, subject, func(state *State) (*command, error) {
		all, err := state.Versions(subject, true)
		live, _ := state.Versions(subject, false)
		switch {
		case err != nil:
			return nil, err
		case permanent && len(live) > 0:
			return nil, Errorf(SubjectNotDeleted, "Subject '%s' was not deleted first before being permanently deleted", subject)
		case permanent:
			numbers = Numbers(all)
		case len(live) == 0:
			return nil, Errorf(SubjectDeleted, "Subject '%s' was soft deleted. Set permanent=true to delete permanently", subject)
		default:
			numbers = Numbers(live)
		}
		return deletion(permanent, numbers...), nil
	})
	return numbers, err
}

// DeleteVersion is DeleteSubject for one version.
func (s *Store) DeleteVersion(ctx context.Context, subject string, number int, permanent bool) (deleted int, err error) {
	err = s.change(ctx, subject, func(state *State) (*command, error) {
		v, err := state.Version(subject, number, permanent || number != Latest)
		switch deleted = v.Version; {
		case err != nil:
			return nil, err
		case permanent && !v.deleted:
			return nil, Errorf(VersionNotDeleted, "Subject '%s' Version %d was not deleted first before being permanently deleted", subject, deleted)
		case !permanent && v.deleted:
			return nil, Errorf(VersionDeleted, "Subject '%s' Version %d was soft deleted. Set permanent=true to delete permanently", subject, deleted)
		}
		return deletion(permanent, deleted), nil
	})
	return deleted, err
}

// Register implements format.Registry. Compatibility levels do not apply to it.
func (s *Store) Register(ctx context.Context, subject, text string) (int, error) {
	schema, err := ParseAs(TypeOf(text), text)
	if err != nil {
		return 0, problem.From(err, "registry.invalid_schema")
	}
	return s.add(ctx, subject, schema, false)
}

// Schema implements format.Registry. It needs no broker for a schema that it has seen.
func (s *Store) Schema(ctx context.Context, id int) (text string, err error) {
	look := func(state *State) error {
		if id < 1 || id > len(state.schemas) {
			return unknownSchema(id)
		}
		text = state.schemas[id-1]
		return nil
	}
	s.mu.RLock()
	err = look(s.state)
	s.mu.RUnlock()
	if err != nil {
		err = s.Read(ctx, look)
	}
	return text, err
}

// Latest implements format.Catalog.
func (s *Store) Latest(ctx context.Context, subject string) (id int, err error) {
	err = s.Read(ctx, func(state *State) error {
		v, _ := state.Version(subject, Latest, false)
		id = v.ID
		return nil
	})
	return id, err
}

// Forget implements Registry.
func (s *Store) Forget(ctx context.Context, topic string) error {
	for _, subject := range subjectsOf(topic) {
		err := s.change(ctx, subject, func(state *State) (*command, error) {
			if versions, _ := state.Versions(subject, true); len(versions) > 0 {
				return deletion(true, Numbers(versions)...), nil
			}
			return nil, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
