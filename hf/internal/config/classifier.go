package config

import (
	"strconv"

	"github.com/gradfold/gradfold/hf/internal/unsupported"
)

// Classifier holds the settings of a head that classifies.
type Classifier struct {
	Labels      map[int]string `json:"id2label"`
	NumLabels   int            `json:"num_labels"`
	ProblemType string         `json:"problem_type"`
}

// Classes returns the number of a classifier's logits.
func (c *Classifier) Classes() int {
	switch {
	case c.NumLabels > 0:
		return c.NumLabels
	case len(c.Labels) > 0:
		return len(c.Labels)
	}
	return 2
}

// Names returns the names of so many classes. Where the file has none, they are those that transformers makes up.
func (c *Classifier) Names(classes int) []string {
	names := make([]string, classes)
	for i := range names {
		name, ok := c.Labels[i]
		if !ok || len(c.Labels) != classes {
			name = "LABEL_" + strconv.Itoa(i)
		}
		names[i] = name
	}
	return names
}

// CheckLoss refuses a head of so many classes if transformers does not train it by cross-entropy.
func (c *Classifier) CheckLoss(classes int) error {
	if c.ProblemType != "" && c.ProblemType != "single_label_classification" {
		return unsupported.Errorf("Loss for the problem_type %.60q", c.ProblemType)
	}
	if classes == 1 {
		return unsupported.Errorf("Loss for a head with one output, which is a regression,")
	}
	return nil
}
