package opt

import (
	"fmt"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/rule"
)

// The checks that configs share.

// checkFraction refuses a setting outside 0 to 1.
func checkFraction(name string, x float64) error {
	return require(x >= 0 && x <= 1, name, "from 0 to 1", x)
}

// checkBeta refuses a decay rate at which an average would never move.
func checkBeta(name string, x float64) error {
	return require(x >= 0 && x < 1, name, "at least 0 and below 1", x)
}

// checkEps refuses an Eps that would let a rule divide by zero.
func checkEps[A grad.Float](eps float64, defaults string) error {
	if err := rule.Amount[A]("Eps", eps); err != nil || A(eps) > 0 {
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
