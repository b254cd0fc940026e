package main

import (
	"fmt"
	"strings"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

var compensations = []opt.Compensation{
	opt.NoCompensation, opt.StaleLinear, opt.StaleExponential, opt.StaleAdaptive,
	opt.StaleInverse, opt.StaleWorkers, opt.DCASGD, opt.DCASGDAdaptive,
}

// paperLambda is the λ that Zheng et al. 2017 use.
var paperLambda = map[opt.Compensation]float64{opt.DCASGD: 0.04, opt.DCASGDAdaptive: 2}

// rule is a choice for -optimizer.
type rule struct {
	name                    string
	digitsRate, fashionRate float64
	build                   func(*grad.Params[float32]) (opt.Optimizer[float32], error)
}

func (r rule) String() string { return r.name }

var rules = []rule{
	{"sgd", 0.2, 0.05, func(ps *grad.Params[float32]) (opt.Optimizer[float32], error) {
		return opt.NewSGD(ps, opt.SGDConfig{})
	}},
	{"momentum", 0.02, 0.005, func(ps *grad.Params[float32]) (opt.Optimizer[float32], error) {
		return opt.NewSGD(ps, opt.SGDConfig{Momentum: 0.9})
	}},
	{"adam", 0.005, 0.0005, func(ps *grad.Params[float32]) (opt.Optimizer[float32], error) {
		return opt.NewAdam(ps, opt.DefaultAdam())
	}},
}

func lookup[T fmt.Stringer](flag string, choices []T, name string) (T, error) {
	for _, c := range choices {
		if strings.EqualFold(c.String(), name) {
			return c, nil
		}
	}
	var none T
	return none, fmt.Errorf("%s is %q, and must be one of %s", flag, name, names(choices))
}

func names[T fmt.Stringer](choices []T) string {
	list := make([]string, len(choices))
	for i, c := range choices {
		list[i] = c.String()
	}
	return strings.Join(list, ", ")
}
