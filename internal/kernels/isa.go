package kernels

import (
	"os"
	"slices"
	"strings"
)

// ISA is an instruction set.
type ISA int

// The instruction sets, from the narrowest vectors to the widest.
const (
	Go ISA = iota
	NEON
	AVX2
	AVX512
)

var isaNames = []string{Go: "go", NEON: "neon", AVX2: "avx2", AVX512: "avx512"}

func (i ISA) String() string { return isaNames[i] }

var (
	supported = capped(detect(), os.Getenv("GRADFOLD_KERNELS"))
	active    = supported[len(supported)-1]
)

// capped drops the instruction sets above the named one. A name that it does
// not know leaves only Go: whoever sets a cap wants less, not more.
func capped(sets []ISA, name string) []ISA {
	name = strings.ToLower(strings.TrimSpace(name))
	if name == "" {
		return sets
	}
	limit := max(Go, ISA(slices.Index(isaNames, name)))
	return slices.DeleteFunc(sets, func(i ISA) bool { return i > limit })
}

// Active returns the instruction set in use.
func Active() ISA { return active }

// Supported returns the instruction sets that this build, this CPU and
// GRADFOLD_KERNELS allow, Go first.
func Supported() []ISA { return slices.Clone(supported) }

// Use switches to a supported instruction set, for tests and benchmarks. No
// kernel may be running.
func Use(set ISA) (restore func()) {
	if !slices.Contains(supported, set) {
		panic("kernels: " + set.String() + " is not supported")
	}
	before := active
	active = set
	return func() { active = before }
}
