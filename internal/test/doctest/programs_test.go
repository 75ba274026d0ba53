package doctest

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
)

// A block is a fenced block of code in a page.
type block struct {
	name     string // the page and the line of the opening fence, as in "guide-7"
	language string
	text     string
	output   *string // the text block that follows directly, if there is one
}

var (
	fencedBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	mainPackage = regexp.MustCompile(`(?m)^package main$`)
)

func blocksOf(t *testing.T, page string) []block {
	t.Helper()
	text := readText(t, page)
	var blocks []block
	previousEnd := 0
	for _, at := range fencedBlock.FindAllStringSubmatchIndex(text, -1) {
		start, end := at[0], at[1]
		line := 1 + strings.Count(text[:start], "\n")
		b := block{
			name:     fmt.Sprintf("%s-%d", strings.TrimSuffix(filepath.Base(page), ".md"), line),
			language: text[at[2]:at[3]],
			text:     text[at[4]:at[5]],
		}
		followsDirectly := len(blocks) > 0 && strings.TrimSpace(text[previousEnd:start]) == ""
		if b.language == "text" && followsDirectly {
			blocks[len(blocks)-1].output = &b.text
		}
		blocks = append(blocks, b)
		previousEnd = end
	}
	return blocks
}

// build compiles all programs with one go command, and returns the directory of the binaries.
// An overlay makes each a package of this module without writing to the source tree.
func build(t *testing.T, programs []block) string {
	t.Helper()
	moduleDir, err := filepath.Abs(root)
	Check(t, err)
	sources, binaries := t.TempDir(), t.TempDir()
	overlayPath := filepath.Join(sources, "overlay.json")
	args := []string{"build", "-overlay", overlayPath, "-buildvcs=false", "-ldflags=-s -w", "-o", binaries}
	replace := map[string]string{}
	for _, program := range programs {
		source := filepath.Join(sources, program.name+".go")
		Check(t, os.WriteFile(source, []byte(program.text), 0o600))
		replace[filepath.Join(moduleDir, "docs", program.name, "main.go")] = source
		args = append(args, "./docs/"+program.name)
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replace})
	Check(t, err)
	Check(t, os.WriteFile(overlayPath, overlay, 0o600))

	command := exec.CommandContext(t.Context(), "go", args...)
	command.Dir = moduleDir
	if out, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return binaries
}

func TestProgramsPrintWhatTheirPagesShow(t *testing.T) {
	var programs []block
	for _, page := range pages(t) {
		for _, b := range blocksOf(t, page) {
			if b.language == "go" && mainPackage.MatchString(b.text) {
				programs = append(programs, b)
			}
		}
	}
	if len(programs) == 0 {
		t.Fatal("the manual has no programs")
	}
	binaries := build(t, programs)
	for _, program := range programs {
		t.Run(program.name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			command := exec.CommandContext(ctx, filepath.Join(binaries, program.name))
			command.Dir = t.TempDir()
			out, err := command.CombinedOutput()
			if err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			if program.output != nil && string(out) != *program.output {
				t.Errorf("the program prints:\n%s\nthe page shows:\n%s", out, *program.output)
			}
		})
	}
}

func TestTheExampleOfATestPasses(t *testing.T) {
	example := blocksOf(t, filepath.Join(root, "docs", "your-tests.md"))[0]
	source := filepath.Join(t.TempDir(), "checkout_test.go")
	Check(t, os.WriteFile(source, []byte(example.text), 0o600))
	if out, err := exec.CommandContext(t.Context(), "go", "test", "-vet=off", source).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestTutorialQuotesTheShopVerbatim(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(root, "examples", "shop", "*"))
	Check(t, err)
	sources := map[string]string{"go": "", "html": ""}
	for _, path := range paths {
		language := strings.TrimPrefix(filepath.Ext(path), ".")
		_, isQuoted := sources[language]
		if isQuoted && !strings.HasSuffix(path, "_test.go") {
			sources[language] += "\n" + readText(t, path)
		}
	}
	quotes := 0
	for _, b := range blocksOf(t, filepath.Join(root, "docs", "tutorial.md")) {
		source, isQuoted := sources[b.language]
		if !isQuoted {
			continue
		}
		quotes++
		if !strings.Contains(source, "\n"+b.text) {
			t.Errorf("the block %s is not part of examples/shop:\n%s", b.name, b.text)
		}
	}
	if quotes == 0 {
		t.Error("the tutorial quotes no code")
	}
}
