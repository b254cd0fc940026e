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

// layers lists the library's packages from the top down. Each may import only
// those after it, and the ones that a deeper folder of its own holds.
var layers = []string{
	"hf", "train/tensorboard", "train", "nn", "internal/attention", "internal/arena", "mpi", "adapt/gorgonia", "adapt/gonum",
	"opt", "internal/delayed", "internal/sparsify", "internal/rule", "grad", "matrix", "checkpoint",
	"internal/allreduce", "internal/collective", "internal/store", "internal/params", "internal/wire", "internal/gemm",
	"internal/sweep", "internal/pool", "internal/rowmath", "internal/kernels", "internal/mem", "internal/exact",
	"internal/safetensors", "state", "internal/check",
}

// layerOf returns the place in layers of a package, or of the one that it lies in.
func layerOf(name string) int {
	return slices.IndexFunc(layers, func(layer string) bool { return strings.HasPrefix(name+"/", layer+"/") })
}

// isLibrary leaves out the programs, and the packages that only tests import.
func isLibrary(name string) bool {
	top, _, _ := strings.Cut(name, "/")
	return !slices.Contains([]string{".", "bench", "examples"}, top) && !strings.HasSuffix(name, "test") &&
		!strings.HasPrefix(name, "internal/release")
}

func TestImportsPointDown(t *testing.T) {
	all := imports(t)
	for from, list := range all {
		if !isLibrary(from) || !assert.NotEqual(t, -1, layerOf(from), "%s has no place in layers", from) {
			continue
		}
		for _, to := range list {
			if _, ours := all[to]; ours || layerOf(to) >= 0 {
				assert.GreaterOrEqual(t, layerOf(to), layerOf(from), "%s imports %s", from, to)
			}
		}
	}
}

func TestAPublicPackageBringsInOnlyThoseThatItNeeds(t *testing.T) {
	all := imports(t)
	needs := map[string][]string{
		"state":       {},
		"matrix":      {},
		"checkpoint":  {"state"},
		"grad":        {"state", "matrix"},
		"opt":         {"state", "matrix", "grad"},
		"nn":          {"state", "matrix", "grad"},
		"hf":          {"state", "matrix", "grad", "nn", "checkpoint"},
		"train":       {"state", "matrix", "grad", "opt", "checkpoint", "nn"},
		"mpi":         {"state", "matrix", "grad"},
		"adapt/gonum": {"state", "matrix", "grad", "opt"},
	}
	for from, allowed := range needs {
		require.NotEmpty(t, all[from], from)
		for _, to := range reached(all, from) {
			_, public := needs[to]
			assert.True(t, !public || slices.Contains(allowed, to), "%s imports %s", from, to)
		}
	}
}

func TestMatrixGradOptAndNNNeedOnlyCPUIDAndGolangX(t *testing.T) {
	all := imports(t)
	for _, to := range slices.Concat(reached(all, "matrix"), reached(all, "opt"), reached(all, "nn")) {
		host, _, _ := strings.Cut(to, "/")
		outside := strings.Contains(host, ".") || to == "C"
		assert.True(t, !outside || to == "github.com/klauspost/cpuid/v2" || strings.HasPrefix(to, "golang.org/x/"), to)
	}
}
