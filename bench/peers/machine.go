package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/klauspost/cpuid/v2"
)

// describeMachine returns lines that name the hardware and the versions.
func describeMachine(children []*child, results []result) []string {
	cpu := cpuid.CPU
	hardware := fmt.Sprintf("%s, %d logical cores", cpu.BrandName, runtime.NumCPU())
	if cpu.Cache.L2 > 0 && cpu.Cache.L3 > 0 {
		hardware += fmt.Sprintf(", %d KiB L2, %d MiB L3", cpu.Cache.L2>>10, cpu.Cache.L3>>20)
	}
	if cpu.VM() {
		hardware += ", in a virtual machine"
	}
	software := []string{fmt.Sprintf("%s %s/%s", runtime.Version(), runtime.GOOS, runtime.GOARCH)}
	mention := func(name string) {
		if !slices.Contains(software, name) {
			software = append(software, name)
		}
	}
	for _, c := range children {
		mention(c.about.Library)
		mention("Python " + c.about.Python)
	}
	for _, r := range results {
		for _, t := range r.peers {
			if t.team == openBLASTeam {
				mention(t.note)
			}
		}
	}
	lines := []string{hardware, strings.Join(software, ", ")}

	if build, ok := debug.ReadBuildInfo(); ok {
		peers := []string{"github.com/tphakala/simd", "github.com/viterin/vek", "gonum.org/v1/gonum", "gorgonia.org/gorgonia"}
		var versions []string
		for _, dep := range build.Deps {
			if slices.Contains(peers, dep.Path) {
				versions = append(versions, dep.Path+" "+dep.Version)
			}
		}
		lines = append(lines, strings.Join(versions, ", "))
	}
	return lines
}
