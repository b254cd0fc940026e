// Command peers times gradfold against PyTorch and other Go libraries on the
// same inputs, checks that they compute the same, and writes a table and a chart.
//
//	GRADFOLD_PYTHON=python3 go run -tags avx . -table peers.md -chart peers.svg
//
// The tag turns on Gorgonia's assembly. ../README.md describes the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
)

type options struct {
	rows, table, chart, python string
	rounds                     int
	turn                       time.Duration
}

func main() {
	o := options{python: os.Getenv("GRADFOLD_PYTHON")}
	flag.StringVar(&o.rows, "rows", "", "measure only the rows that match this `regexp`: "+rowIDs())
	flag.StringVar(&o.table, "table", "", "write the Markdown tables to this `file` as well as to standard output, between "+opening+" and "+closing+" if it has them")
	flag.StringVar(&o.chart, "chart", "", "write the SVG chart to this `file`")
	flag.IntVar(&o.rounds, "rounds", 41, "how many turns each side takes")
	flag.DurationVar(&o.turn, "turn", 40*time.Millisecond, "how long a side is timed in each turn")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(o, os.Stdout, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, "peers:", err)
		os.Exit(1)
	}
}

func run(o options, out, progress io.Writer) (err error) {
	if o.rounds < 1 || o.turn < 0 {
		return fmt.Errorf("-rounds must be at least 1 and -turn not negative, and they are %d and %v", o.rounds, o.turn)
	}
	rows, err := selectRows(o.rows)
	if err != nil {
		return err
	}

	var py *pytorch
	child := func() (_ *pytorch, err error) {
		if py == nil {
			py, err = startPyTorch(o.python)
		}
		return py, err
	}
	defer func() {
		if py != nil {
			err = errors.Join(err, py.close())
		}
	}()

	results := make([]result, len(rows))
	for i, r := range rows {
		_, _ = fmt.Fprintf(progress, "[%d/%d] %s\n", i+1, len(rows), r.id())
		entrants, err := r.entrants(r, child)
		if err == nil {
			results[i], err = measure(r, entrants, o.rounds, o.turn)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", r.id(), err)
		}
	}
	return report(o, out, results, describeMachine(py))
}

// report prints the tables first, so that a path that cannot be written loses nothing.
func report(o options, out io.Writer, results []result, machine []string) error {
	tables := markdown(results, machine)
	if _, err := io.WriteString(out, tables); err != nil {
		return err
	}
	if o.table != "" {
		if err := writeTables(o.table, tables); err != nil {
			return err
		}
	}
	if o.chart == "" {
		return nil
	}
	svg, err := chart(results, machine)
	if err != nil {
		return err
	}
	return os.WriteFile(o.chart, svg, 0o644)
}

func selectRows(pattern string) ([]row, error) {
	match, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("-rows: %w", err)
	}
	rows := slices.DeleteFunc(allRows(), func(r row) bool { return !match.MatchString(r.id()) })
	if len(rows) == 0 {
		return nil, fmt.Errorf("-rows %q matches none of %s", pattern, rowIDs())
	}
	return rows, nil
}

func rowIDs() string {
	var ids []string
	for _, r := range allRows() {
		ids = append(ids, r.id())
	}
	return strings.Join(ids, " ")
}
