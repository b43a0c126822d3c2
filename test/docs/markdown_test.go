package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const root = "../.."

// excerpt is some text of a page, and the line where it starts.
type excerpt struct {
	line int
	text string
}

// page is a Markdown file, cut into lines of prose and fenced blocks.
type page struct {
	path   string
	prose  []excerpt
	blocks map[string][]excerpt // by language
}

func parsePage(path, text string) page {
	p := page{path: path, blocks: map[string][]excerpt{}}
	var open *excerpt
	for i, line := range strings.Split(text, "\n") {
		language, fence := strings.CutPrefix(strings.TrimSpace(line), "```")
		switch {
		case fence && open == nil:
			language = strings.ToLower(strings.TrimSpace(language))
			p.blocks[language] = append(p.blocks[language], excerpt{line: i + 2})
			open = &p.blocks[language][len(p.blocks[language])-1]
		case fence:
			open = nil
		case open != nil:
			open.text += line + "\n"
		default:
			p.prose = append(p.prose, excerpt{i + 1, line})
		}
	}
	return p
}

func readPage(t *testing.T, path string) page {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return parsePage(path, string(text))
}

func eachPage(t *testing.T, test func(*testing.T, page)) {
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*.md"} {
		paths, err := filepath.Glob(filepath.Join(root, pattern))
		if err != nil {
			t.Fatal(err)
		}
		for _, path := range paths {
			t.Run(strings.TrimPrefix(path, root+"/"), func(t *testing.T) { test(t, readPage(t, path)) })
		}
	}
}

var codeSpan = regexp.MustCompile("`([^`]+)`")

// goCells returns the code spans in the table columns that are headed "Go".
func (p page) goCells() (spans []excerpt) {
	column, inTable := -1, false
	for _, l := range p.prose {
		cells := strings.Split(l.text, "|")
		switch {
		case !strings.HasPrefix(l.text, "|"):
			inTable = false
		case !inTable:
			column, inTable = slices.Index(cells, " Go "), true
		case column >= 0 && column < len(cells):
			for _, span := range codeSpan.FindAllStringSubmatch(cells[column], -1) {
				spans = append(spans, excerpt{l.line, span[1]})
			}
		}
	}
	return spans
}
