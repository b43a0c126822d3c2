package docs

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	link        = regexp.MustCompile(`(?:\]\(|^\[[^\]]+\]: +|(?:src|href)=")([^\s)"]+)`)
	heading     = regexp.MustCompile(`^#+ +(.*)`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// hasAnchor reports whether GitHub gives one of the page's headings that name.
func (p page) hasAnchor(name string) bool {
	for _, l := range p.prose {
		if h := heading.FindStringSubmatch(l.text); h != nil {
			if strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == name {
				return true
			}
		}
	}
	return false
}

func (p page) resolve(target string) error {
	u, err := url.Parse(target)
	if err != nil || u.IsAbs() {
		return err
	}
	if u.Path != "" {
		path := filepath.Join(filepath.Dir(p.path), u.Path)
		if strings.HasPrefix(strings.TrimPrefix(path, root+"/"), "..") && path != root {
			return fmt.Errorf("%s is outside the repository", target)
		}
		if _, err := os.Stat(path); err != nil || filepath.Ext(path) != ".md" {
			return err
		}
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		p = parsePage(path, string(text))
	}
	if u.Fragment != "" && !p.hasAnchor(u.Fragment) {
		return fmt.Errorf("%s has no heading #%s", p.path, u.Fragment)
	}
	return nil
}

func (p page) brokenLinks() (errs []error) {
	for _, l := range p.prose {
		for _, target := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(l.text, "code"), -1) {
			if err := p.resolve(target[1]); err != nil {
				errs = append(errs, fmt.Errorf("%s:%d: %w", p.path, l.line, err))
			}
		}
	}
	return errs
}

func TestLinksResolve(t *testing.T) {
	eachPage(t, func(t *testing.T, p page) {
		for _, err := range p.brokenLinks() {
			t.Error(err)
		}
	})
}

func TestBrokenLinksAreFound(t *testing.T) {
	for text, want := range map[string]int{
		"# A `b`, c\n[x](#a-b-c) [x](porting.md#traps) [x](../go.mod) [x](..) [x](https://example.com/no)": 0,
		"`f[T](no)`\n```\nf[T](no)\n```":                                 0,
		"[x](no.md) [x](#no) [x](porting.md#no) ![x](no.png) [x](../..)": 5,
		"[x]: no.md\n<img src=\"no.png\">":                               2,
	} {
		if got := parsePage(root+"/docs/page.md", text).brokenLinks(); len(got) != want {
			t.Errorf("%q: want %d errors, got %v", text, want, got)
		}
	}
}

func TestTheEmpiSnippetIsFromTheExample(t *testing.T) {
	example, err := os.ReadFile(root + "/examples/empi/main.go")
	blocks := readPage(t, root+"/docs/running.md").blocks[""]
	if err != nil || len(blocks) != 1 || !strings.Contains(strings.ReplaceAll(string(example), "\n\t", "\n"), strings.TrimSpace(blocks[0].text)) {
		t.Errorf("the snippet is %v; error %v", blocks, err)
	}
}
