//go:build install

package install

import (
	"archive/zip"
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	module   = "github.com/onesided/onesided"
	checkout = "../.."
)

// A shell runs commands in one folder, with some more variables.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func (s shell) run(argv ...string) string {
	s.t.Helper()
	cmd := exec.CommandContext(s.t.Context(), argv[0], argv[1:]...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stderr = s.dir, append(os.Environ(), s.env...), &stderr
	out, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("%q: %v\n%s%s", argv, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func write(t *testing.T, name string, data []byte) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, data, 0o644)); err != nil {
		t.Fatal(err)
	}
}

// sources returns the tracked files as they are in the checkout, less those of nested modules.
func sources(t *testing.T) map[string][]byte {
	names := strings.Split(shell{t: t, dir: checkout}.run("git", "ls-files"), "\n")
	files := map[string][]byte{}
	for _, name := range names {
		if slices.ContainsFunc(names, func(mod string) bool {
			return strings.HasSuffix(mod, "/go.mod") && strings.HasPrefix(name, path.Dir(mod)+"/")
		}) {
			continue
		}
		data, err := os.ReadFile(filepath.Join(checkout, name))
		if err != nil {
			t.Fatal(err)
		}
		files[name] = data
	}
	return files
}

// A release is a way to get the module.
type release struct {
	query, version string // what the user asks for, and what rmarun then reports
	proxy          string // goes before the module cache in GOPROXY
	env            []string
}

// publishZip lays out a module proxy that holds one zip.
func publishZip(t *testing.T, files map[string][]byte) release {
	const version = "v0.1.0"
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for name, data := range files {
		f, err := w.Create(module + "@" + version + "/" + name)
		if err == nil {
			_, err = f.Write(data)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	proxy := t.TempDir()
	for name, data := range map[string][]byte{
		"list":            []byte(version),
		version + ".info": []byte(`{"Version": "` + version + `"}`),
		version + ".mod":  files["go.mod"],
		version + ".zip":  archive.Bytes(),
	} {
		write(t, filepath.Join(proxy, module, "@v", name), data)
	}
	return release{query: "latest", version: version, proxy: "file://" + proxy + ","}
}

// publishGit makes a repository with one commit and no tag, and points the module's URL at it.
func publishGit(t *testing.T, files map[string][]byte) release {
	git := shell{t, t.TempDir(), []string{"GIT_COMMITTER_DATE=2026-01-02T03:04:05Z"}}
	for name, data := range files {
		write(t, filepath.Join(git.dir, name), data)
	}
	git.run("git", "init", "--initial-branch=main")
	git.run("git", "add", "--force", ".")
	git.run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "--no-gpg-sign", "--message=release")
	return release{
		query:   "main",
		version: "v0.0.0-20260102030405-" + git.run("git", "rev-parse", "HEAD")[:12],
		env: []string{
			"GOPRIVATE=" + module, "GONOPROXY=" + module, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
			"GIT_CONFIG_KEY_0=url.file://" + git.dir + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		},
	}
}

func TestInstall(t *testing.T) {
	files := sources(t)
	_, rest, found := bytes.Cut(files["README.md"], []byte("```go\n"))
	program, _, _ := bytes.Cut(rest, []byte("```"))
	if !found {
		t.Fatal("README.md has no Go program")
	}
	dependencies := "file://" + shell{t: t}.run("go", "env", "GOMODCACHE") + "/cache/download"
	cache := t.TempDir() // keeps the made-up versions out of the user's cache

	for name, publish := range map[string]func(*testing.T, map[string][]byte) release{"zip": publishZip, "git": publishGit} {
		t.Run(name, func(t *testing.T) {
			r, bin := publish(t, files), t.TempDir()
			user := shell{t, t.TempDir(), append([]string{
				"GOPROXY=" + r.proxy + dependencies, "GONOPROXY=none", "GOSUMDB=off", "GOFLAGS=-modcacherw", "GOWORK=off",
				"GOTOOLCHAIN=local", "GOMODCACHE=" + cache, "GOBIN=" + bin,
			}, r.env...)}
			rmarun := filepath.Join(bin, "rmarun")

			user.run("go", "install", module+"/cmd/rmarun@"+r.query, module+"/bench/mutex_contention@"+r.query)
			if got := user.run(rmarun, "-version"); got != "rmarun "+r.version {
				t.Errorf("got %q, want version %s", got, r.version)
			}

			write(t, filepath.Join(user.dir, "main.go"), program)
			user.run("go", "mod", "init", "example.com/first")
			user.run("go", "get", module+"@"+r.query)
			user.run("go", "build")
			if out := user.run(rmarun, "-n", "4", "./first"); out == "" {
				t.Error("the README's program printed nothing")
			}
			for line := range strings.Lines(user.run("go", "version", "-m", "first")) {
				if f := strings.Fields(line); f[0] == "dep" && (strings.Contains(f[1], "plot") || strings.Contains(f[1], "rapid") || strings.Contains(f[1], "goleak")) {
					t.Errorf("the README's program links %s", f[1])
				}
			}

			out := user.run(rmarun, "-n", "2", filepath.Join(bin, "mutex_contention"), "-duration", "100ms", "-format", "csv")
			if strings.Count(out, "\n") < 1 {
				t.Errorf("the benchmark printed no row: %q", out)
			}
		})
	}
}
