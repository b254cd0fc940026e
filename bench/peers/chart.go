package main

import (
	"bytes"
	"errors"
	"fmt"
	"image/color"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/gradfold/gradfold/bench/internal/rounds"
)

var (
	barColors = []color.Color{color.RGBA{0x1f, 0x6f, 0xb2, 0xff}, color.RGBA{0x9e, 0xca, 0xe8, 0xff}}
	rangeLine = draw.LineStyle{Color: color.Gray{0x30}, Width: 0.6}
)

const (
	barHeight = 0.38 // of the distance between two comparisons
	figureGap = vg.Length(4)
)

// sections are the teams in the chart. The others are only in the table.
var sections = []team{pytorchTeam, autocastTeam, optaxTeam, openBLASTeam, goMLXTeam, libraryTeam}

// columns names the figures on a line of the page.
var columns = []string{"1 thread", "2 threads"}

// chart returns an SVG of a page's ratios. The bars start at 1, on a logarithmic axis.
func chart(source *page) ([]byte, error) {
	p := plot.New()
	sans := font.Font{Typeface: "Liberation", Variant: "Sans", Size: 10}
	p.X.Tick.Label.Font, p.Y.Tick.Label.Font, p.Legend.TextStyle.Font = sans, sans, sans
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{0xe0}, nil
	p.Add(grid)

	lines := addSections(p, source)
	if lines == 0 {
		return nil, errors.New("the page has no ratios to draw")
	}
	p.Y.Tick.Length, p.Y.Width, p.Y.Padding = 0, 0, 15
	p.Y.Min-- // room for the legend

	var ticks plot.ConstantTicks
	for _, x := range []float64{0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500} {
		if p.X.Min <= x && x <= p.X.Max {
			ticks = append(ticks, plot.Tick{Value: x, Label: fmt.Sprintf("%g×", x)})
		}
	}
	p.X.Scale, p.X.Tick.Marker = plot.LogScale{}, ticks

	const gap = "   " // for a viewer whose font is wider
	for i, name := range columns {
		p.Legend.Add(name+gap, &plotter.BarChart{Color: barColors[i]})
	}
	p.Legend.Padding = 2

	canvas := vgsvg.New(720, vg.Length(140+24*lines))
	page := draw.New(canvas)
	page.SetColor(color.White)
	page.Fill(page.Path())
	p.Draw(draw.Crop(page, 15, -15, 50, -35))

	// As the plot's own title and axis label, these would narrow the bars.
	style := p.X.Tick.Label
	style.Font.Size = 13
	page.FillText(style, vg.Point{X: page.Center().X, Y: page.Max.Y - 12}, "How many times as fast gradfold is")
	style.Font.Size = 8
	for i, line := range []string{"Medians and ranges, in float32 unless a row says otherwise", source.hardware} {
		page.FillText(style, vg.Point{X: page.Center().X, Y: vg.Length(42 - 11*i)}, line)
	}

	var svg bytes.Buffer
	_, err := canvas.WriteTo(&svg)
	// Few viewers have Liberation Sans, and these have its widths.
	return bytes.ReplaceAll(svg.Bytes(), []byte("Liberation Sans"), []byte("Liberation Sans,Arial,Helvetica,sans-serif")), err
}

// addSections adds the headings and bars, downwards from y = 0, and counts them.
func addSections(p *plot.Plot, source *page) (lines int) {
	var labels plot.ConstantTicks
	for _, section := range sections {
		start := lines
		for _, line := range source.lines {
			ratios := ratiosOn(line)
			if line.side != string(section) || ratios == nil {
				continue
			}
			if lines == start {
				p.Add(heading{-float64(lines), "against " + string(section)})
				lines++
			}
			p.Add(comparison{-float64(lines), ratios})
			labels = append(labels, plot.Tick{Value: -float64(lines), Label: strings.ReplaceAll(line.work, "`", "")})
			lines++
		}
	}
	p.Y.Tick.Marker, p.Y.Max = labels, 0.3
	return lines
}

// ratiosOn returns a line's ratios, up to the first cell that has none.
func ratiosOn(line pageLine) (ratios []rounds.Spread) {
	for _, cell := range line.cells[:min(len(line.cells), len(columns))] {
		ratio, ok := parseRatio(cell)
		if !ok {
			break
		}
		ratios = append(ratios, ratio)
	}
	return ratios
}

// heading is a line of text above a section's bars.
type heading struct {
	y    float64
	text string
}

func (h heading) Plot(canvas draw.Canvas, p *plot.Plot) {
	_, y := p.Transforms(&canvas)
	style := p.Y.Tick.Label
	style.Font.Size, style.Color, style.XAlign, style.YAlign = 11, barColors[0], text.XLeft, text.YTop
	canvas.FillText(style, vg.Point{X: canvas.Min.X, Y: y(h.y + 0.1)}, h.text)
}

// comparison draws one bar for each number of threads.
type comparison struct {
	y      float64
	ratios []rounds.Spread
}

func (c comparison) Plot(canvas draw.Canvas, p *plot.Plot) {
	x, y := p.Transforms(&canvas)
	half := barHeight * float64(len(c.ratios)) / 2
	label := p.Y.Tick.Label
	label.Font.Size, label.XAlign, label.YAlign = 8, text.XLeft, text.YCenter
	for i, ratio := range c.ratios {
		top := y(c.y + half - barHeight*float64(i))
		bottom := y(c.y + half - barHeight*float64(i+1))
		middle := (top + bottom) / 2
		canvas.FillPolygon(barColors[i], []vg.Point{
			{X: x(1), Y: top}, {X: x(ratio.Median), Y: top}, {X: x(ratio.Median), Y: bottom}, {X: x(1), Y: bottom},
		})
		canvas.StrokeLine2(rangeLine, x(ratio.Min), middle, x(ratio.Max), middle)

		canvas.FillText(label, vg.Point{X: x(max(ratio.Max, 1)) + figureGap, Y: middle}, threeDigits(ratio.Median))
	}
}

// DataRange leaves room on the right for the figures.
func (c comparison) DataRange() (xmin, xmax, ymin, ymax float64) {
	return slices.Min(c.marks()) / 1.1, slices.Max(c.marks()) * 1.6, c.y - 0.5, c.y + 0.5
}

// marks returns the ends of all that is drawn.
func (c comparison) marks() []float64 {
	marks := []float64{1}
	for _, ratio := range c.ratios {
		marks = append(marks, ratio.Min, ratio.Max)
	}
	return marks
}
