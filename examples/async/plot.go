package main

import (
	"bytes"
	"fmt"
	"image/color"
	"os"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

var (
	grey = color.Gray{Y: 0xb0}
	blue = color.RGBA{G: 0x72, B: 0xb2, A: 0xff}
)

// writePlot draws the sweep as an SVG image. Each compensation has a panel to
// itself, over the uncompensated curve: in one plot most would hide each other.
func writePlot(path, title string, table [][]cell) error {
	const columns = 4
	panels := make([][]*plot.Plot, (len(table)+columns-1)/columns)
	for i, row := range table {
		p, err := panel(compensations[i].String(), row, table[0])
		if err != nil {
			return err
		}
		if i%columns == 0 {
			p.Y.Label.Text = "held-out accuracy, %"
		}
		if i/columns == len(panels)-1 {
			p.X.Label.Text = "delay in updates"
		}
		panels[i/columns] = append(panels[i/columns], p)
	}

	image := vgsvg.New(720, 400)
	page := draw.New(image)
	page.SetColor(color.White)
	page.Fill(page.Path())
	page.FillText(panels[0][0].Title.TextStyle, vg.Point{X: page.Center().X, Y: page.Max.Y - 8},
		title+"\nbars: standard deviation over the seeds; grey: "+compensations[0].String())
	tiles := draw.Tiles{Rows: len(panels), Cols: columns, PadTop: 48, PadBottom: 6, PadLeft: 6, PadRight: 10, PadX: 12, PadY: 12}
	for y, canvases := range plot.Align(panels, tiles, page) {
		for x, canvas := range canvases {
			panels[y][x].Draw(canvas)
		}
	}

	var svg bytes.Buffer
	if _, err := image.WriteTo(&svg); err != nil {
		return err
	}
	// The text is laid out for a font that few readers have. Arial has its widths.
	portable := bytes.ReplaceAll(svg.Bytes(), []byte("Liberation Sans"), []byte("Liberation Sans,Arial,Helvetica,sans-serif"))
	if err := os.WriteFile(path, portable, 0o644); err != nil {
		return fmt.Errorf("writing the plot: %w", err)
	}
	return nil
}

// curve is a row of the table as points with error bars, evenly spaced.
type curve []cell

func (c curve) Len() int                { return len(c) }
func (c curve) XY(i int) (x, y float64) { return float64(i), 100 * c[i].mean }

// YError keeps the bars between 0 and 100%.
func (c curve) YError(i int) (below, above float64) {
	return 100 * min(c[i].deviation, c[i].mean), 100 * min(c[i].deviation, 1-c[i].mean)
}

func panel(name string, row, baseline curve) (*plot.Plot, error) {
	under, err := plotter.NewLine(baseline)
	if err != nil {
		return nil, err
	}
	line, points, err := plotter.NewLinePoints(row)
	if err != nil {
		return nil, err
	}
	bars, err := plotter.NewYErrorBars(row)
	if err != nil {
		return nil, err
	}
	under.Color, under.Width = grey, 3.5
	line.Color, line.Width = blue, 1.5
	points.Color, points.Shape = blue, draw.CircleGlyph{}
	bars.Color = blue
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = nil, color.Gray{Y: 0xe4}

	p := plot.New()
	p.Add(grid, under, line, bars, points)
	p.Title.Text, p.Title.Padding = name, 4
	p.Y.Min, p.Y.Max = 0, 100
	p.Y.Tick.Marker = ticks([]int{0, 25, 50, 75, 100}, 25)
	p.X.Tick.Marker = ticks(delays, 1)
	for _, style := range []*draw.TextStyle{&p.Title.TextStyle, &p.X.Label.TextStyle, &p.Y.Label.TextStyle, &p.X.Tick.Label, &p.Y.Tick.Label} {
		style.Font.Variant, style.Font.Size = "Sans", vg.Points(11)
	}
	return p, nil
}

// ticks puts the labels a fixed step apart, from 0.
func ticks(labels []int, step float64) (marks plot.ConstantTicks) {
	for i, label := range labels {
		marks = append(marks, plot.Tick{Value: float64(i) * step, Label: strconv.Itoa(label)})
	}
	return marks
}
