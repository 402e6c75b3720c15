package console

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/launcher"
	"github.com/go-rod/rod/lib/proto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"braid/test/harness"
)

var (
	chromium    = flag.String("chromium", "", "the browser's `program`; without one, these tests are skipped")
	screenshots = flag.String("screenshots", "", "a `folder` for pictures of what the tests see")
)

// tab is a page in a browser of its own.
type tab struct {
	t    *testing.T
	page *rod.Page

	mu                   sync.Mutex
	requests, complaints []string
}

// newTab starts Chromium, or skips the test if none was asked for.
func newTab(t *testing.T) *tab {
	if *chromium == "" {
		t.Skip("it needs a browser: run 'make test-console'")
	}
	program, err := exec.LookPath(*chromium)
	require.NoError(t, err, "install Chromium, or name it: make test-console CHROMIUM=PROGRAM")
	// Its helpers may write to the profile for a moment after it ends, which t.TempDir would take for a failure.
	profile, err := os.MkdirTemp("", "braid-chromium-")
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(profile) })
	// Chromium refuses to run its sandbox as root.
	process := launcher.New().Bin(program).Leakless(false).UserDataDir(profile).NoSandbox(os.Geteuid() == 0).
		Set("disable-gpu").Set("disable-quic").Set("disable-component-update").Set("no-proxy-server").
		Set("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	address, err := process.Launch()
	require.NoError(t, err)
	t.Cleanup(process.Kill)
	browser := rod.New().ControlURL(address).NoDefaultDevice()
	require.NoError(t, browser.Connect())

	b := &tab{t: t}
	b.page, err = browser.Page(proto.TargetCreateTarget{})
	require.NoError(t, err)
	note := func(list *[]string, text string) {
		b.mu.Lock()
		defer b.mu.Unlock()
		*list = append(*list, text)
	}
	go b.page.EachEvent(
		func(e *proto.NetworkRequestWillBeSent) { note(&b.requests, e.Request.URL) },
		func(e *proto.RuntimeConsoleAPICalled) { note(&b.complaints, "console."+string(e.Type)) },
		func(e *proto.RuntimeExceptionThrown) {
			note(&b.complaints, fmt.Sprintf("%s %+v", e.ExceptionDetails.Text, e.ExceptionDetails.Exception))
		},
		func(e *proto.LogEntryAdded) {
			if e.Entry.Level == proto.LogLogEntryLevelError {
				note(&b.complaints, e.Entry.Text+" "+e.Entry.URL)
			}
		},
	)()
	t.Cleanup(func() {
		if t.Failed() {
			b.mu.Lock()
			defer b.mu.Unlock()
			t.Logf("the browser's errors: %q", b.complaints)
		}
	})
	b.resize(1280, 800, "light")
	return b
}

func (b *tab) open(url string) {
	b.t.Helper()
	require.NoError(b.t, b.page.Navigate(url))
}

func (b *tab) resize(width, height int, scheme string) {
	b.t.Helper()
	require.NoError(b.t, b.page.SetViewport(&proto.EmulationSetDeviceMetricsOverride{Width: width, Height: height, DeviceScaleFactor: 1}))
	require.NoError(b.t, proto.EmulationSetEmulatedMedia{Features: []*proto.EmulationMediaFeature{{Name: "prefers-color-scheme", Value: scheme}}}.Call(b.page))
}

// until waits for a function in the page to return a text that passes the check.
func (b *tab) until(check func(string) error, function string, args ...any) {
	b.t.Helper()
	harness.Eventually(b.t, func() error {
		result, err := b.page.Timeout(harness.Patience).Eval(function, args...)
		if err != nil {
			return err
		}
		return check(result.Value.Str())
	})
}

// gives waits for a JavaScript expression to have a value.
func (b *tab) gives(expression, want string) {
	b.t.Helper()
	b.until(func(got string) error {
		if got != want {
			return fmt.Errorf("%s is %q, want %q", expression, got, want)
		}
		return nil
	}, "() => String("+expression+")")
}

// shows waits for the texts of the visible elements that match a selector, joined by "|", to match a pattern.
func (b *tab) shows(selector, pattern string) {
	b.t.Helper()
	b.until(func(got string) error {
		if !regexp.MustCompile("(?s)" + pattern).MatchString(got) {
			return fmt.Errorf("%s shows %q, want a match of %s", selector, got, pattern)
		}
		return nil
	}, `s => [...document.querySelectorAll(s)].filter(e => e.checkVisibility()).map(e => e.textContent).join('|')`, selector)
}

// lists is shows for exactly these texts.
func (b *tab) lists(selector string, texts ...string) {
	b.t.Helper()
	b.shows(selector, "^"+regexp.QuoteMeta(strings.Join(texts, "|"))+"$")
}

// focus moves the keyboard to an element, once that is there and can take it.
func (b *tab) focus(selector string) {
	b.t.Helper()
	b.gives(fmt.Sprintf("(e => (e?.focus(), e === document.activeElement))(document.querySelector(%q))", selector), "true")
}

func (b *tab) press(keys ...input.Key) {
	b.t.Helper()
	require.NoError(b.t, b.page.Keyboard.Type(keys...))
}

func (b *tab) enter(selector, text string) {
	b.t.Helper()
	b.focus(selector)
	require.NoError(b.t, b.page.InsertText(text))
}

// fits checks that the page does not scroll sideways, and that no card covers another.
func (b *tab) fits() {
	b.t.Helper()
	b.gives("document.documentElement.scrollWidth <= innerWidth", "true")
	b.gives(`[...document.querySelectorAll('.card')].map(e => e.getBoundingClientRect()).some((a, i, all) =>
		all.slice(i + 1).some(b => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom))`, "false")
}

// behaved checks that the page has called only its own origin, and has logged no error without one of the expected texts.
func (b *tab) behaved(origin string, expected ...string) {
	b.t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	assert.Contains(b.t, b.requests, origin+"/api/status")
	for _, url := range b.requests {
		assert.True(b.t, strings.HasPrefix(url, origin+"/"), "the page asked for %s", url)
	}
	for _, complaint := range b.complaints {
		assert.True(b.t, slices.ContainsFunc(expected, func(text string) bool { return strings.Contains(complaint, text) }), "the page logged: %s", complaint)
	}
}

func (b *tab) picture(name string) {
	b.t.Helper()
	if *screenshots != "" {
		png, err := b.page.Screenshot(false, nil)
		require.NoError(b.t, err)
		require.NoError(b.t, os.MkdirAll(*screenshots, 0o755))
		require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o644))
	}
}
