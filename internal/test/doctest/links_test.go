package doctest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	code         = regexp.MustCompile("(?s)```.*?```|`.*?`")
	relativeLink = regexp.MustCompile(`]\(([^):#]*)(?:#([^)]*))?\)`)
	linkTarget   = regexp.MustCompile(`]\([^)]*\)`)
	heading      = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation  = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchorsOf returns the anchors that GitHub gives to the headings of a page.
func anchorsOf(text string) []string {
	var anchors []string
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(fencedBlock.ReplaceAllString(text, ""), -1) {
		title := linkTarget.ReplaceAllString(strings.TrimSpace(match[1]), "")
		anchor := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title), ""), " ", "-")
		repeats := seen[anchor]
		seen[anchor]++
		if repeats > 0 {
			anchor = fmt.Sprintf("%s-%d", anchor, repeats)
		}
		anchors = append(anchors, anchor)
	}
	return anchors
}

func TestAnchorsAreSpeltAsOnGitHub(t *testing.T) {
	got := anchorsOf("# Keys, and `Seq`s\n```sh\n# a comment\n```\n## [Set-up](a.md)\n### Set-up\n")
	want := []string{"keys-and-seqs", "set-up", "set-up-1"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	for _, page := range pages(t) {
		prose := code.ReplaceAllString(readText(t, page), "")
		for _, link := range relativeLink.FindAllStringSubmatch(prose, -1) {
			file, anchor := link[1], link[2]
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
				continue
			}
			if anchor != "" && filepath.Ext(target) == ".md" && !slices.Contains(anchorsOf(readText(t, target)), anchor) {
				t.Errorf("%s: no heading for %s#%s", page, file, anchor)
			}
		}
	}
}
