// Command peers times gradfold against PyTorch, Optax, OpenBLAS and Go libraries
// on the same inputs, checks that they compute the same, and writes a table and a chart.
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
	"strconv"
	"strings"
	"time"
)

// fashionData is where Debian's package dataset-fashion-mnist puts the files.
const fashionData = "/usr/share/datasets/fashion-mnist"

type options struct {
	rows, table, chart, data string
	python, openBLASPython   string
	rounds                   int
	turn, budget             time.Duration
}

func main() {
	o := options{python: os.Getenv(mainPython), openBLASPython: os.Getenv(openBLASPython)}
	flag.StringVar(&o.rows, "rows", "", "measure only the rows that match this `regexp`: "+rowIDs())
	flag.StringVar(&o.table, "table", "", "write the Markdown tables to this `file` as well as to standard output, between "+opening+" and "+closing+" if it has them")
	flag.StringVar(&o.chart, "chart", "", "write the SVG chart to this `file`")
	flag.IntVar(&o.rounds, "rounds", 15, "how many turns each side takes")
	flag.DurationVar(&o.budget, "budget", 4*time.Second, "end a row after this long, once it has had "+strconv.Itoa(leastRounds)+" rounds; 0 for no limit")
	flag.StringVar(&o.data, "data", fashionData, "the `folder` with the four gzipped files of Fashion-MNIST")
	flag.DurationVar(&o.turn, "turn", 30*time.Millisecond, "how long a side is timed in each turn")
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

	l, err := newLab(o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.close()) }()

	var results []result
	start := time.Now()
	for i, r := range rows {
		_, _ = fmt.Fprintf(progress, "[%d/%d, %.0f s] %s\n", i+1, len(rows), time.Since(start).Seconds(), r.id())
		res, err := measure(r, l)
		if err != nil {
			return fmt.Errorf("%s: %w", r.id(), err)
		}
		for _, v := range res.variants() {
			for _, rival := range v.rivals() {
				_, _ = fmt.Fprintf(progress, "    %s against %s: %s\n", v.title, rival.name, formatSpread(rival.series.Over(v.ours[0].series), 1, ""))
			}
			results = append(results, v)
		}
	}
	if o.openBLASPython == "" {
		_, _ = fmt.Fprintf(progress, "%s is not set, so OpenBLAS and Optax were left out\n", openBLASPython)
	}
	return report(o, out, results, describeMachine(l.started, results))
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
	rows := slices.DeleteFunc(allRows(fullSizes), func(r row) bool { return !match.MatchString(r.id()) })
	if len(rows) == 0 {
		return nil, fmt.Errorf("-rows %q matches none of %s", pattern, rowIDs())
	}
	return rows, nil
}

func rowIDs() string {
	var ids []string
	for _, r := range allRows(fullSizes) {
		ids = append(ids, r.id())
	}
	return strings.Join(ids, " ")
}
