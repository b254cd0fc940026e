package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func withOperands(n int) func(*formula) {
	return func(f *formula) {
		x := f.contiguous("src").load()
		for i := 1; i < n; i++ {
			f.indexed(fmt.Sprint("dst", i)).store(x)
		}
	}
}

func TestWhatCannotBeCompiledStopsTheGenerator(t *testing.T) {
	for message, body := range map[string]func(*formula){
		"it has 9 operands":  withOperands(operandLimit + 1),
		"its first operand":  func(f *formula) { f.contiguous("x").bfloat16().store(f.k("Scale")) },
		"two operands are":   func(f *formula) { f.contiguous("x").store(f.contiguous("x").load()) },
		"never uses":         func(f *formula) { f.contiguous("x").load() },
		"a maximum must be":  func(f *formula) { f.reduce(maximum, f.contiguous("x").load().add(f.k("Scale"))) },
		"it starts at 0":     func(f *formula) { f.reduce(maximum, f.contiguous("x").load()) },
		"only a row formula": ofOne(value.powerOfTwo),
		"set is used on a constant": func(f *formula) {
			k := f.k("Scale")
			k.set(f.contiguous("x").load())
		},
		"do not nest": func(f *formula) {
			x := f.contiguous("x")
			f.when("A", func() { f.when("B", func() { x.store(f.k("Scale")) }) })
		},
		"outside the branch": func(f *formula) {
			x := f.contiguous("x")
			var v value
			f.when("A", func() { v = x.load() })
			x.store(v)
		},
		"it has 9 options": func(f *formula) {
			x := f.contiguous("x")
			for i := range optionLimit {
				f.when(fmt.Sprint("Option", i), func() { x.store(f.k("Scale")) })
			}
		},
		"too many values alive": func(f *formula) {
			x := f.contiguous("x")
			roots := []value{x.load()}
			for range avx2.registers {
				roots = append(roots, roots[len(roots)-1].sqrt())
			}
			for _, root := range roots {
				x.store(root)
			}
		},
	} {
		_, err := generate([]definition{{"Faulty", body}})
		assert.ErrorContains(t, err, "the formula Faulty cannot be compiled", message)
		assert.ErrorContains(t, err, message)
	}
}

func TestWhatARowRoutineCannotDoStopsTheGenerator(t *testing.T) {
	for message, body := range map[string]func(*formula){
		"must be contiguous": withOperands(2),
		"loads x after a store": func(f *formula) {
			dst, x := f.contiguous("dst"), f.contiguous("x")
			dst.store(x.load())
			f.reduce(sum, x.load())
		},
	} {
		_, err := generateRows([]definition{{"Faulty", body}})
		assert.ErrorContains(t, err, message)
	}
}

// atTheLimits has as many operands as fit, of both element types, and a maximum beside a sum.
func atTheLimits(f *formula) {
	first := f.contiguous("first").load()
	f.reduce(maximum, first.abs())
	x := first.times("Scale")
	for i := 1; i < operandLimit; i++ {
		o := f.contiguous(fmt.Sprint("operand", i))
		o.indexed = i%2 == 0
		if i%3 == 0 {
			o.bfloat16()
		}
		x = x.add(o.load())
		o.store(x)
	}
	f.when("Total", func() { f.reduce(sum, x.min(f.number(2))) })
}

// The test lays the generated files over package kernels, whose own tests then
// compare the new kernel's assembly with its Go loop.
func TestAFormulaAtTheLimitsGivesTheSameBitsInGoAndAssembly(t *testing.T) {
	files, err := generate(append(definitions(), definition{"AtTheLimits", atTheLimits}))
	require.NoError(t, err)
	kernels, err := filepath.Abs(kernelsFolder)
	require.NoError(t, err)
	folder, replace := t.TempDir(), map[string]string{}
	for path, text := range files {
		copied := filepath.Join(folder, filepath.Base(path))
		replace[filepath.Join(kernels, path)] = copied
		require.NoError(t, os.WriteFile(copied, text, 0o600))
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	require.NoError(t, err)
	overlayPath := filepath.Join(folder, "overlay.json")
	require.NoError(t, os.WriteFile(overlayPath, overlay, 0o600))

	out, err := exec.Command("go", "test", "-C", kernels, "-overlay", overlayPath, "-vet=off", "-short", "-v",
		"-run", "(BitsOfGo|BesideItsSlices)/AtTheLimits").CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Regexp(t, `--- PASS: \w+/AtTheLimits/|--- SKIP`, string(out))
}
