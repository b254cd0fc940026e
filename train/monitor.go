package train

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/gradfold/gradfold/train/internal/folder"
)

// Monitor says what makes one validation better than another, for Patience and
// for the best file. The zero value asks for a strictly lower loss.
type Monitor struct {
	_        [0]func()
	Metric   string  // a metric of the validation, or "" for its loss
	Maximize bool    // higher is better, as for an accuracy
	MinDelta float64 // a validation must beat the best by more than this
}

// goal identifies what costs mean. It is empty for the lowest loss.
func (m Monitor) goal() string {
	switch {
	case m.Maximize:
		return "highest " + m.Metric
	case m.Metric != "":
		return "lowest " + m.Metric
	default:
		return ""
	}
}

// setValid fills in the results of a validation, if there was one.
func (s *Summary) setValid(scores folder.Scores) {
	metrics := maps.Clone(scores)
	delete(metrics, "")
	s.ValidLoss = scores[""]
	if len(metrics) > 0 {
		s.ValidMetrics = metrics
	}
}

func (m Monitor) checkReported(scores folder.Scores) error {
	if _, ok := scores[m.Metric]; ok {
		return nil
	}
	reported := "none"
	if names := slices.DeleteFunc(slices.Sorted(maps.Keys(scores)), func(name string) bool { return name == "" }); len(names) > 0 {
		reported = fmt.Sprintf("%q", names)
	}
	return configError(`Monitor.Metric is %q, which the validation does not report: its metrics are %s, and "" is its loss`, m.Metric, reported)
}

// cost is the monitored value, with the sign that makes lower better. A value
// that is missing or not finite has the worst cost.
func (m Monitor) cost(scores folder.Scores) float64 {
	switch value, ok := scores[m.Metric]; {
	case !ok || math.IsNaN(value) || math.IsInf(value, 0):
		return math.Inf(1)
	case m.Maximize:
		return -value
	default:
		return value
	}
}

func (m Monitor) improves(cost, best float64) bool { return cost < best-m.MinDelta }
