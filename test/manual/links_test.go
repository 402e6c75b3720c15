package manual

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"braid/test/stack"
)

var (
	fenced      = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	inlineCode  = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\[([^\]]*)\]\(([^) ]*)[^)]*\)`)
	headingLine = regexp.MustCompile(`(?m)^#+ +(.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(stack.Root(), file))
	require.NoError(t, err)
	return string(text)
}

// anchors returns those that GitHub gives a page's headings.
func anchors(text string) (all []string) {
	seen := map[string]int{}
	for _, m := range headingLine.FindAllStringSubmatch(fenced.ReplaceAllString(text, ""), -1) {
		anchor := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(link.ReplaceAllString(m[1], "$1")), ""), " ", "-")
		if seen[anchor]++; seen[anchor] > 1 {
			anchor = fmt.Sprint(anchor, "-", seen[anchor]-1)
		}
		all = append(all, anchor)
	}
	return all
}

func TestAnchors(t *testing.T) {
	assert.Equal(t, []string{"wait-name---timeout-d", "a-links-end", "limits", "limits-1"},
		anchors("# `wait` NAME [--timeout D]\n## A [link](x.md)'s end\n```sh\n# a comment\n```\n## Limits\n### Limits\n"))
}

func TestLinksResolveAndEveryPageIsLinked(t *testing.T) {
	linked := map[string]bool{}
	for _, page := range Pages(t) {
		prose := inlineCode.ReplaceAllString(fenced.ReplaceAllString(read(t, page), ""), "code")
		for _, m := range link.FindAllStringSubmatch(prose, -1) {
			if strings.Contains(m[2], "://") {
				continue
			}
			name, anchor, _ := strings.Cut(m[2], "#")
			target := page
			if name != "" {
				target = path.Join(path.Dir(page), name)
			}
			linked[target] = linked[target] || target != page
			if _, err := os.Stat(filepath.Join(stack.Root(), target)); err != nil || !filepath.IsLocal(target) {
				t.Errorf("%s links to %s, which is not in the repository", page, m[2])
			} else if anchor != "" {
				assert.Contains(t, anchors(read(t, target)), anchor, "%s links to %s", page, m[2])
			}
		}
	}
	for _, page := range Pages(t) {
		assert.True(t, linked[page] || path.Dir(page) != "docs", "nothing links to %s", page)
	}
}
