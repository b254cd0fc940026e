package main

import (
	"fmt"
	"path"
	"runtime"
	"runtime/debug"
	"slices"

	"github.com/klauspost/cpuid/v2"

	"github.com/gradfold/gradfold/grad"
)

// machine names the hardware and the versions that a run had.
type machine struct {
	hardware string
	software []string
}

func describeMachine(children []*child, results []result) machine {
	cpu := cpuid.CPU
	hardware := fmt.Sprintf("%s, %d logical cores, %s kernels", cpu.BrandName, runtime.NumCPU(), grad.Kernels())
	if cpu.Cache.L2 > 0 && cpu.Cache.L3 > 0 {
		hardware += fmt.Sprintf(", %d KiB L2, %d MiB L3", cpu.Cache.L2>>10, cpu.Cache.L3>>20)
	}
	if cpu.VM() {
		hardware += ", in a virtual machine"
	}
	software := []string{fmt.Sprintf("%s %s/%s", runtime.Version(), runtime.GOOS, runtime.GOARCH)}
	for _, c := range children {
		software = append(software, c.about.Libraries...)
	}
	for _, r := range results {
		for _, t := range r.peers {
			if t.team == openBLASTeam {
				software = append(software, t.note)
			}
		}
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range build.Deps {
			if name := path.Base(dep.Path); slices.Contains([]string{"simd", "vek", "gonum", "gorgonia", "gomlx"}, name) {
				software = append(software, name+" "+dep.Version)
			}
		}
	}
	slices.Sort(software)
	return machine{hardware, slices.Compact(software)}
}
