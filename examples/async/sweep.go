package main

import (
	"context"
	"fmt"
	"log"
	"strings"

	"gonum.org/v1/gonum/stat"

	"github.com/gradfold/gradfold/opt"
)

const longestDelay = 64

var delays = []int{0, 4, 16, longestDelay}

// rotation gives delay+1 workers a turn each, round and round, on one
// goroutine. After the first round every gradient is exactly delay updates old,
// and the result is the same each time.
func (t task) rotation(ctx context.Context, seed uint64, c opt.Compensation, delay int) (result, error) {
	tr, err := t.newTrial(ctx, seed)
	if err != nil {
		return result{}, err
	}
	delayed, workers, err := tr.newWorkers(c, delay+1)
	if err != nil {
		return result{}, err
	}
	schedule := opt.Linear(t.rate, 0, len(tr.batches))
	for i, batch := range tr.batches {
		if err = workers[i%len(workers)].turn(ctx, batch, schedule(i)); err != nil {
			break
		}
	}
	return tr.score(result{delays: delayed.Stats()}, err)
}

// cell is the accuracy of one compensation at one delay, over the seeds.
type cell struct {
	mean, deviation float64
	diverged        int
}

func (t task) sweepCell(ctx context.Context, c opt.Compensation, delay, seeds int) (cell, error) {
	var out cell
	accuracies := make([]float64, seeds)
	for i := range accuracies {
		r, err := t.rotation(ctx, uint64(i+1), c, delay)
		if err != nil {
			return cell{}, fmt.Errorf("%s at delay %d: %w", c, delay, err)
		}
		accuracies[i] = r.accuracy
		if r.diverged {
			out.diverged++
		}
	}
	out.mean = stat.Mean(accuracies, nil)
	if seeds > 1 {
		out.deviation = stat.StdDev(accuracies, nil)
	}
	return out, nil
}

func (c cell) String() string {
	text := fmt.Sprintf("%.1f ± %.1f", 100*c.mean, 100*c.deviation)
	if c.diverged > 0 {
		text += fmt.Sprintf(" (%d diverged)", c.diverged)
	}
	return text
}

// sweep returns a row of cells for each compensation, and prints them as a
// Markdown table while it goes.
func sweep(ctx context.Context, say *log.Logger, t task, rows []opt.Compensation, seeds int) ([][]cell, error) {
	say.Printf("held-out accuracy in %%: mean ± standard deviation over seeds 1 to %d\n\n", seeds)
	line := fmt.Sprintf("| %-16s |", "compensation")
	for _, delay := range delays {
		line += fmt.Sprintf(" %11s |", fmt.Sprint("delay ", delay))
	}
	say.Print(line)
	say.Print("|------------------|" + strings.Repeat("------------:|", len(delays)))

	table := make([][]cell, len(rows))
	for i, c := range rows {
		line := fmt.Sprintf("| %-16s |", c)
		for _, delay := range delays {
			result, err := t.sweepCell(ctx, c, delay, seeds)
			if err != nil {
				return nil, err
			}
			table[i] = append(table[i], result)
			line += fmt.Sprintf(" %11s |", result)
		}
		say.Print(line)
	}
	return table, nil
}
