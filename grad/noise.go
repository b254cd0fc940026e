package grad

import (
	"fmt"
	"math"
	"strings"

	"github.com/gradfold/gradfold/internal/allreduce"
	"github.com/gradfold/gradfold/state"
)

// The gradient noise scale of McCandlish et al., "An Empirical Model of
// Large-Batch Training" (2018). The mean gradient g over a weight b has
// E|g|² = |G|² + tr(Σ)/b. A window shows it at two weights, that of its first
// micro-batch and its own, and the two equations give both unknowns.

const (
	// noiseDecay is the part of the averages that each window keeps, so that they
	// follow about the last hundred.
	noiseDecay = 0.99

	// A window whose squares are more than maxSpike times the usual is scaled
	// down to that, or one bad batch would rule the averages for thousands of windows.
	maxSpike = 30

	// nearlyAll is the share of a weight that counts as all of it, despite rounding.
	nearlyAll = 1 - 0x1p-30
)

// noise is running sums of the two estimates. Only their ratio is used, so their
// start from 0 needs no correction.
type noise struct {
	trace  float64 // tr(Σ), the variance of the gradient of one unit of weight
	signal float64 // |G|², the squared norm of the true gradient
	usual  float64 // the squares of a usual window
	others int     // the other processes that shared the last window

	// blind says that under MaxTarget the last window had only one micro-batch, and so showed no noise.
	blind bool
}

// observe takes in a window whose scaled gradient has the given norm. It ignores
// one that has only its first micro-batch, and numbers out of range.
func (n *noise) observe(w *window, cfg *Config, norm float64) {
	n.others = w.others
	if cfg.Mode == Sum {
		norm /= w.weight
	}
	// With several processes, these are means over their first micro-batches.
	b := w.probe.Weight / w.probe.Count
	small, big := float64(w.probe.Squares/w.probe.Weight*cfg.scale()*cfg.scale()), float64(norm*norm)
	single := !(b < w.weight*nearlyAll)
	n.blind = single && cfg.MaxTarget > 0
	if single {
		return
	}
	next, damping := *n, 1.0
	if level := small + big; n.usual == 0 {
		next.usual = level
	} else {
		damping = min(1, maxSpike*n.usual/level)
		next.usual = float64(noiseDecay*n.usual) + float64((1-noiseDecay)*damping*level)
	}
	// Both estimates lack a division by 1 - b/weight. So a window that is barely
	// larger than its first micro-batch, and says little, counts for little.
	next.trace = float64(noiseDecay*n.trace) + float64(damping*b*(small-big))
	next.signal = float64(noiseDecay*n.signal) + float64(damping*(big-float64(b/w.weight*small)))
	if next.sound() {
		*n = next
	}
}

func (n *noise) sound() bool {
	return max(math.Abs(n.trace), math.Abs(n.signal), n.usual) <= math.MaxFloat64 && n.usual >= 0 && n.others >= 0
}

// scale returns tr(Σ)/|G|², which is infinite if the noise hides the gradient wholly.
func (n *noise) scale() float64 {
	switch {
	case n.trace <= 0:
		return 0
	case n.signal <= 0:
		return math.Inf(1)
	default:
		return n.trace / n.signal
	}
}

// NoiseScale estimates the batch size beyond which more samples stop helping:
// tr(Σ)/|G|², the gradient's variance over its squared norm, in the units of
// Add's weight. It is smoothed over about the last hundred windows, and is the
// same on all processes of a job.
//
// It needs [Config.TrackNoise] and windows of at least two micro-batches with
// weight, counting those of all processes. It is false until Take has closed
// one, and while the noise is so large that no gradient shows through it.
func (a *Accumulator[A]) NoiseScale() (float64, bool) {
	c := a.get()
	if !c.cfg.tracksNoise() || !(c.noise.signal > 0) || c.noise.scale() > math.MaxFloat64 {
		return 0, false
	}
	return c.noise.scale(), true
}

// Target returns the weight that makes the open window ready. That is
// [Config.Target], or with MaxTarget the noise scale held between the two. In a
// job, each process fills its own window, so each takes an equal share of the
// noise scale. The estimate changes only in Take. Under Steps or Ramp it is 0.
//
// A window of one micro-batch shows no noise. So under MaxTarget, if the first
// micro-batch would fill a second window in a row, the target rises to twice its weight.
func (a *Accumulator[A]) Target() float64 { return a.get().target() }

func (a *accumulator) target() float64 {
	if a.cfg.MaxTarget == 0 {
		return a.cfg.Target
	}
	target := max(a.cfg.Target, a.noise.scale()/(1+float64(a.noise.others)))
	if first := a.window.probe.Weight; a.noise.blind && first >= target*nearlyAll {
		target = 2 * first
	}
	return min(target, a.cfg.MaxTarget)
}

// noiseState names the estimate and the open window's part in it. An accumulator
// that has never tracked noise saves neither, and such a file starts them afresh.
func (a *accumulator) noiseState(r *state.Registry, prefix string) {
	var stored noiseRecord
	if !r.Loading() {
		stored = noiseRecord{noise: a.noise, probe: a.window.probe, others: a.window.others}
		if !a.cfg.tracksNoise() && a.noise == (noise{}) && a.window.probe.Count == 0 {
			return
		}
	}
	state.Prefix(strings.TrimSuffix(prefix, "."), state.Optional(&stored)).State(r)
	// The tag is there only while it is true, so files from before it existed need no default.
	stored.noise.blind = r.Has(prefix+"noise_blind") || !r.Loading() && a.noise.blind
	if stored.noise.blind {
		r.Tag(prefix+"noise_blind", "true")
	}
	r.OnLoad(func() { a.noise, a.window.probe, a.window.others = stored.noise, stored.probe, stored.others })
}

// noiseRecord is all that an accumulator saves of the noise.
type noiseRecord struct {
	noise  noise
	probe  allreduce.Probe
	others int
}

// State implements [state.Part].
func (s *noiseRecord) State(r *state.Registry) {
	s.noise = noise{
		trace:  state.Value(r, "noise_trace", s.noise.trace),
		signal: state.Value(r, "noise_signal", s.noise.signal),
		usual:  state.Value(r, "noise_usual", s.noise.usual),
		others: state.Value(r, "noise_others", s.noise.others),
	}
	s.probe = allreduce.Probe{
		Count:   state.Value(r, "probe_count", s.probe.Count),
		Weight:  state.Value(r, "probe_weight", s.probe.Weight),
		Squares: state.Value(r, "probe_squares", s.probe.Squares),
	}
	s.others = state.Value(r, "probe_others", s.others)
	if !s.noise.sound() || !(s.probe.Count >= 0 && s.probe.Weight >= 0) || s.others < 0 {
		r.Fail(fmt.Errorf("the estimate of the noise makes no sense: %+v", *s))
	}
}
