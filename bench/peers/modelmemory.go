package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
)

// footprintVariable makes this program a child that measures its own memory. It holds the models' folder.
const footprintVariable = "GRADFOLD_PEERS_FOOTPRINT"

// modelMemoryRows measure whole processes that load the decoder and take LoRA steps.
func modelMemoryRows(s sizes) []row {
	const narrowName = "gradfold, from BF16, `Recompute`"
	lora := loraWork(s)
	narrow := lora
	narrow.Folder, narrow.Recompute = narrowFolder, true
	long := narrow
	long.Batch = randomBatch(s.decoder, false, 4096/s.shrink)

	type ours struct {
		name         string
		work         modelWork
		cores, steps int
	}
	memoryRow := func(subject, title string, withTorch bool, runs ...ours) row {
		return row{work: "memory", subject: subject, title: title, threads: 2, footprints: func(l *lab) (all []footprint, err error) {
			if runtime.GOOS != "linux" {
				return nil, nil
			}
			if err := l.writeModels(s); err != nil {
				return nil, err
			}
			for _, run := range runs {
				peak, err := ourPeak(l.dir, footprintJob{run.work, run.steps}, run.cores)
				if err != nil {
					return nil, fmt.Errorf("%s: %w", run.name, err)
				}
				all = append(all, footprint{run.name, peak})
			}
			if !withTorch {
				return all, nil
			}
			peak, err := torchPeak(l, lora)
			return append(all, footprint{"PyTorch with PEFT", peak}), err
		}}
	}
	return []row{
		memoryRow("lora", "LoRA of SmolLM2-135M, 2 × 256 tokens", true,
			ours{"gradfold", lora, 2, 2}, ours{"gradfold, `GOMAXPROCS=32`", lora, 32, 2}, ours{narrowName, narrow, 2, 2}),
		memoryRow("lora-long", "LoRA of SmolLM2-135M, 1 × 4,096 tokens", false, ours{narrowName, long, 2, 1}),
	}
}

// footprintJob is what a child reads from its standard input.
type footprintJob struct {
	Work  modelWork
	Steps int
}

// ourPeak runs the job in a new process, with the collector at its defaults.
func ourPeak(dir string, job footprintJob, cores int) (int, error) {
	self, selfErr := os.Executable()
	request, requestErr := json.Marshal(job)
	if err := errors.Join(selfErr, requestErr); err != nil {
		return 0, err
	}
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), footprintVariable+"="+dir, fmt.Sprint("GOMAXPROCS=", cores), "GOGC=100", "GOMEMLIMIT=off")
	cmd.Stdin, cmd.Stderr = bytes.NewReader(request), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(out))
}

// serveFootprint does not return if this process is a child of ourPeak.
func serveFootprint() {
	dir := os.Getenv(footprintVariable)
	if dir == "" {
		return
	}
	peak, err := ownPeak(dir)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Print(peak)
	os.Exit(0)
}

func ownPeak(dir string) (int, error) {
	var job footprintJob
	if err := json.NewDecoder(os.Stdin).Decode(&job); err != nil {
		return 0, err
	}
	model, err := job.Work.load(dir)
	if err != nil {
		return 0, err
	}
	for _, err := range tuningSteps(model, job.Work.Batch) {
		if err != nil {
			return 0, err
		}
		job.Steps--
		if job.Steps == 0 {
			break
		}
	}
	return peakResident(os.Getpid())
}

// torchPeak takes two steps in a new child. That has none of the settings which trade memory for speed.
func torchPeak(l *lab, w modelWork) (peak int, err error) {
	c, err := l.start(mainPython, nil, "torch")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, c.close()) }()
	if err := c.load(w.inputs(l.dir, 2)); err != nil {
		return 0, err
	}
	for range 2 {
		if _, err := (remote{c, "torch_models.Step"}).Turn(0); err != nil {
			return 0, err
		}
	}
	return peakResident(c.cmd.Process.Pid)
}
