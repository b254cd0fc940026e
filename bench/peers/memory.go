package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/gradfold/gradfold/bench/internal/rounds"
	"github.com/gradfold/gradfold/bench/internal/workload"
	"github.com/gradfold/gradfold/opt"
)

// footprint is how far a process's resident memory rose while a side was built and ran.
type footprint struct {
	name  string
	bytes int
}

// layerFootprints measures each side of the layers' window, weights included. Only Linux can tell.
func layerFootprints(l *lab, set workload.Set) (all []footprint, err error) {
	if runtime.GOOS != "linux" {
		return nil, nil
	}
	layers := workload.NewLayers(set)
	record := func(name string, pid int, build func() (rounds.Side, error)) error {
		bytes, err := peakRise(pid, build)
		all = append(all, footprint{name, bytes})
		return err
	}
	for _, moments := range []opt.Precision{opt.FullPrecision, opt.BFloat16} {
		debug.FreeOSMemory()
		err := record("gradfold"+map[opt.Precision]string{opt.BFloat16: bfloat16}[moments], os.Getpid(), func() (rounds.Side, error) {
			e, err := jobEntrant("", gradfoldTeam, vectorSets()[0], 1, layerWindow(layers, moments))
			return e.side, err
		})
		if err != nil {
			return nil, err
		}
	}

	// A new child has no freed memory to use again. A tiny window first loads all that PyTorch needs.
	c, err := l.start(mainPython, tuning, "torch")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, c.close()) }()
	side := remote{c, "torch_adam.LayersWindow"}
	if err := c.load(layerInputs(workload.NewLayers(workload.LayerSet(1, 64)))); err != nil {
		return nil, err
	}
	if _, err := side.Turn(0); err != nil {
		return nil, err
	}
	if err := c.load(layerInputs(layers)); err != nil {
		return nil, err
	}
	err = record("PyTorch with `addmm_`", c.cmd.Process.Pid, func() (rounds.Side, error) { return side, nil })
	return all, err
}

// peakRise builds a side that lives in a process, calls it twice, and returns
// the most resident memory that this added.
func peakRise(pid int, build func() (rounds.Side, error)) (int, error) {
	const resetPeak = "5"
	if err := os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte(resetPeak), 0); err != nil {
		return 0, err
	}
	before, err := peakResident(pid)
	if err != nil {
		return 0, err
	}
	side, err := build()
	for i := 0; i < 2 && err == nil; i++ {
		_, err = side.Turn(0)
	}
	if err != nil {
		return 0, err
	}
	after, err := peakResident(pid)
	return after - before, err
}

func peakResident(pid int) (bytes int, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, figure, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(figure, &bytes)
	return bytes << 10, err
}
