package main

import (
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

//go:embed python/*.py
var scripts embed.FS

// The variables that name the two Pythons.
const (
	mainPython     = "GRADFOLD_PYTHON"
	openBLASPython = "GRADFOLD_PYTHON_OPENBLAS"
)

// lab holds what rows share: a temporary folder, and the child processes, each
// started when a row first needs it.
type lab struct {
	options
	dir      string
	children map[string]*child
	started  []*child       // including those that have ended
	cleanups []func() error // for the end of the current row
}

func newLab(o options) (*lab, error) {
	dir, err := os.MkdirTemp("", "peers")
	if err != nil {
		return nil, err
	}
	l := &lab{options: o, dir: dir, children: map[string]*child{}}
	if err := os.CopyFS(dir, scripts); err != nil {
		return nil, errors.Join(err, l.close())
	}
	return l, nil
}

// endRow ends what only the current row needed.
func (l *lab) endRow() (err error) {
	for _, cleanup := range l.cleanups {
		err = errors.Join(err, cleanup())
	}
	l.cleanups = nil
	return err
}

// endChildren ends the shared children. A later row starts new ones.
func (l *lab) endChildren() (err error) {
	for _, c := range l.children {
		err = errors.Join(err, c.close())
	}
	clear(l.children)
	return err
}

func (l *lab) close() error { return errors.Join(l.endRow(), l.endChildren(), os.RemoveAll(l.dir)) }

// start starts a new child in the Python that a variable names, with more variables in its environment.
func (l *lab) start(variable string, env []string, args ...string) (*child, error) {
	python := map[string]string{mainPython: l.python, openBLASPython: l.openBLASPython}[variable]
	if python == "" {
		return nil, fmt.Errorf("set %s to a Python that has torch and numpy, or pick -rows that need none, such as -rows ^add", variable)
	}
	c, err := startChild(python, env, slices.Insert(args, 0, filepath.Join(l.dir, "python", "serve.py"))...)
	if err != nil {
		return nil, fmt.Errorf("starting %s, which needs numpy and %s: %w", variable, args[0], err)
	}
	return c, nil
}

// loaded returns the shared child for these arguments, with the row's inputs.
func (l *lab) loaded(in inputs, variable string, args ...string) (c *child, err error) {
	key := fmt.Sprint(variable, args)
	c = l.children[key]
	if c == nil {
		if c, err = l.start(variable, tuning, args...); err != nil {
			return nil, err
		}
		l.children[key], l.started = c, append(l.started, c)
	}
	return c, c.load(in)
}

// torch returns the child that runs PyTorch.
func (l *lab) torch(in inputs) (*child, error) { return l.loaded(in, mainPython, "torch") }

// torches returns a child for each build of PyTorch, for work that multiplies matrices.
func (l *lab) torches(in inputs) ([]*child, error) {
	first, err := l.torch(in)
	if err != nil || l.openBLASPython == "" {
		return []*child{first}, err
	}
	second, err := l.loaded(in, openBLASPython, "torch")
	return []*child{first, second}, err
}

// torchName tells the builds of PyTorch apart.
func (l *lab) torchName(c *child) string {
	switch {
	case c.about.BLAS == "mkl":
		return "PyTorch on MKL"
	case c.about.BLAS == "open" || c.cmd.Args[0] == l.openBLASPython:
		return "PyTorch on OpenBLAS"
	default:
		return "PyTorch"
	}
}

// withOptax appends a side of Optax, if there is a Python for it.
func (l *lab) withOptax(peers []entrant, in inputs, class string) ([]entrant, error) {
	if l.openBLASPython == "" {
		return peers, nil
	}
	c, err := l.loaded(in, openBLASPython, "optax", strconv.Itoa(in.Threads))
	if err != nil {
		return nil, err
	}
	return append(peers, c.entrant("Optax, jitted", optaxTeam, "optax_adam."+class)), nil
}
