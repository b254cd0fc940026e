package opt

import (
	"fmt"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/rule"
)

// The checks that configs share.

// amount refuses a setting that is negative, or not finite in A.
func amount[A grad.Float](name string, x float64) error { return rule.Amount[A](name, x) }

// share refuses a setting outside 0 to 1.
func share(name string, x float64) error { return require(x >= 0 && x <= 1, name, "from 0 to 1", x) }

// beta refuses a decay rate at which an average would never move.
func beta(name string, x float64) error {
	return require(x >= 0 && x < 1, name, "at least 0 and below 1", x)
}

// epsilon refuses an Eps that would let a rule divide by zero.
func epsilon[A grad.Float](eps float64, defaults string) error {
	if err := amount[A]("Eps", eps); err != nil || A(eps) > 0 {
		return err
	}
	return fmt.Errorf("%w: Eps must be above 0 as a float%d, got %v; start from opt.%s()", grad.ErrConfig, 8*kernels.Size[A](), eps, defaults)
}

func require[T int | float64](ok bool, name, want string, got T) error {
	if ok {
		return nil
	}
	return fmt.Errorf("%w: %s must be %s, got %v", grad.ErrConfig, name, want, got)
}
