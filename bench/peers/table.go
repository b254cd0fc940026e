package main

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/gradfold/gradfold/bench/internal/rounds"
)

// markdown returns the ratios, the memory, every side's time, and the machine.
func markdown(results []result, machine []string) string {
	var b strings.Builder
	line := func(cells ...string) { fmt.Fprintf(&b, "| %s |\n", strings.Join(cells, " | ")) }
	header := func(cells ...string) {
		line(cells...)
		line(slices.Repeat([]string{"---"}, len(cells))...)
	}

	b.WriteString("The other side's time over gradfold's, so above 1 gradfold is faster. A ratio is taken within each\n" +
		"round, and each figure is the median over the rounds, with the range in brackets.\n\n")
	columns := []string{"work", "threads", "against"}
	for _, ours := range results[0].ours {
		columns = append(columns, ours.name)
	}
	header(columns...)
	for _, r := range results {
		for _, rival := range r.rivals() {
			cells := []string{r.title, strconv.Itoa(r.threads), rival.name}
			for _, ours := range r.ours {
				cells = append(cells, formatSpread(rival.series.Over(ours.series), 1, ""))
			}
			line(cells...)
		}
	}

	for _, r := range results {
		if r.memory != nil {
			fmt.Fprintf(&b, "\nThe peak resident memory of the %s, weights included.\n\n", r.title)
			header("side", "MiB", "bytes for each parameter")
		}
		for _, f := range r.memory {
			line(f.name, strconv.Itoa(f.bytes>>20), fmt.Sprintf("%.2f", float64(f.bytes)/float64(f.parameters)))
		}
	}

	b.WriteString("\n<details><summary>The time of one call, for every side</summary>\n\n")
	header("work", "threads", "rounds", "side", "time")
	for _, r := range results {
		for _, t := range slices.Concat(r.ours, r.peers) {
			name := t.name
			if t.note != "" && t.team != openBLASTeam { // its note is its version, which the machine's lines give
				name += ", " + t.note
			}
			line(r.title, strconv.Itoa(r.threads), strconv.Itoa(len(t.series)), name, formatTime(t.series.Time()))
		}
	}

	b.WriteString("\n</details>\n\n")
	for _, text := range machine {
		fmt.Fprintf(&b, "- %s\n", text)
	}
	return b.String()
}

const opening, closing = "<!-- peers -->", "<!-- /peers -->"

// writeTables replaces the marked part of a page, or the whole of any other file.
func writeTables(path, tables string) error {
	page, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if before, rest, ok := strings.Cut(string(page), opening); ok {
		_, after, ok := strings.Cut(rest, closing)
		if !ok {
			return fmt.Errorf("%s has no %s after its %s", path, closing, opening)
		}
		tables = before + opening + "\n" + tables + closing + after
	}
	return os.WriteFile(path, []byte(tables), 0o644)
}

func formatTime(s rounds.Spread) string {
	if s.Median >= 1e6 {
		return formatSpread(s, 1e6, " ms")
	}
	return formatSpread(s, 1e3, " µs")
}

func formatSpread(s rounds.Spread, per float64, unit string) string {
	return fmt.Sprintf("%s%s (%s–%s)", threeDigits(s.Median/per), unit, threeDigits(s.Min/per), threeDigits(s.Max/per))
}

// threeDigits is %.3g without the exponent.
func threeDigits(x float64) string {
	decimals := min(max(2-int(math.Floor(math.Log10(x))), 0), 3)
	return strconv.FormatFloat(x, 'f', decimals, 64)
}
