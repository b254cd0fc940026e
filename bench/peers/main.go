// Command peers times gradfold against PyTorch, Optax, OpenBLAS and Go libraries
// on the same inputs, checks that they compute the same, and prints the times. It can also
// fill in the ratios that a page asks for, and draw them.
//
//	GRADFOLD_PYTHON=python3 go run -tags avx . -rows '^window/'
//
// The tag turns on Gorgonia's assembly. ../README.md describes the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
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
	serveFootprint()
	o := options{python: os.Getenv(mainPython), openBLASPython: os.Getenv(openBLASPython)}
	flag.StringVar(&o.rows, "rows", "", "measure only the rows that match this `regexp`: "+rowIDs())
	flag.StringVar(&o.table, "table", "", "fill in the tables of this Markdown `file`; with -rows, its other figures stay")
	flag.StringVar(&o.chart, "chart", "", "draw the ratios of -table in this SVG `file`")
	flag.IntVar(&o.rounds, "rounds", 15, "how many turns each side takes")
	flag.DurationVar(&o.budget, "budget", 4*time.Second, "end a row after this long, once it has had "+strconv.Itoa(leastRounds)+" rounds; 0 for no limit")
	flag.StringVar(&o.data, "data", fashionData, "the `folder` with the four gzipped files of Fashion-MNIST")
	flag.DurationVar(&o.turn, "turn", 30*time.Millisecond, "how long a side is timed in each turn")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(o, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "peers:", err)
		os.Exit(1)
	}
}

func run(o options, out io.Writer) (err error) {
	if o.rounds < 1 || o.turn < 0 {
		return fmt.Errorf("-rounds must be at least 1 and -turn not negative, and they are %d and %v", o.rounds, o.turn)
	}
	rows, err := selectRows(o.rows)
	if err != nil {
		return err
	}
	if o.table != "" {
		if _, err := readPage(o.table); err != nil {
			return err
		}
	} else if o.chart != "" {
		return errors.New("-chart needs -table")
	}

	l, err := newLab(o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.close()) }()

	// A row that fails costs only its own figures.
	var results []result
	var failures []error
	say, start := log.New(out, "", 0), time.Now()
	for i, r := range rows {
		say.Printf("[%d/%d, %.0f s] %s: %s", i+1, len(rows), time.Since(start).Seconds(), r.id(), r.title)
		res, err := measure(r, l)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", r.id(), err), l.endChildren())
			continue
		}
		say.Print(res)
		results = append(results, res)
	}
	if o.openBLASPython == "" {
		say.Printf("%s is not set, so OpenBLAS and Optax were left out", openBLASPython)
	}
	m := describeMachine(l.started, results)
	say.Printf("%s\n%s", m.hardware, strings.Join(m.software, ", "))
	if o.table != "" && results != nil {
		failures = append(failures, publish(o, results, m))
	}
	return errors.Join(failures...)
}

// publish updates the page and its chart.
func publish(o options, results []result, m machine) error {
	p, err := readPage(o.table)
	if err != nil {
		return err
	}
	var figures []figure
	for _, r := range results {
		figures = append(figures, r.figures()...)
	}
	p.update(figures, m, len(results) < len(allRows(fullSizes)))
	if err := os.WriteFile(o.table, []byte(p.String()), 0o644); err != nil || o.chart == "" {
		return err
	}
	svg, err := chart(p)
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
