package release

import (
	"go/parser"
	"go/token"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/gradfold/gradfold/"

// imports returns what each package imports outside its tests, under any build tags.
func imports(t *testing.T) map[string][]string {
	all := map[string][]string{}
	for name, text := range files(t, ".go") {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.ImportsOnly)
		require.NoError(t, err)
		for _, spec := range file.Imports {
			all[path.Dir(name)] = append(all[path.Dir(name)], strings.TrimPrefix(strings.Trim(spec.Path.Value, `"`), module))
		}
	}
	return all
}

// reached returns all that a package imports, directly or through this module.
func reached(all map[string][]string, from string) []string {
	found := slices.Clone(all[from])
	for i := 0; i < len(found); i++ {
		for _, next := range all[found[i]] {
			if !slices.Contains(found, next) {
				found = append(found, next)
			}
		}
	}
	return found
}

func TestImportsPointOneWay(t *testing.T) {
	all := imports(t)
	public := []string{"state", "checkpoint", "grad", "opt", "train", "mpi", "adapt/gonum"}
	for from, allowed := range map[string][]string{
		"state":       {},
		"checkpoint":  {"state"},
		"grad":        {"state"},
		"opt":         {"state", "grad"},
		"train":       {"state", "grad", "opt", "checkpoint"},
		"mpi":         {"state", "grad"},
		"adapt/gonum": {"state", "grad", "opt"},
	} {
		require.NotEmpty(t, all[from], from)
		for _, to := range reached(all, from) {
			assert.True(t, !slices.Contains(public, to) || slices.Contains(allowed, to), "%s imports %s", from, to)
		}
	}
}

func TestGradAndOptNeedOnlyCPUIDAndGolangX(t *testing.T) {
	for _, to := range reached(imports(t), "opt") {
		host, _, _ := strings.Cut(to, "/")
		outside := strings.Contains(host, ".") || to == "C"
		assert.True(t, !outside || to == "github.com/klauspost/cpuid/v2" || strings.HasPrefix(to, "golang.org/x/"), to)
	}
}
