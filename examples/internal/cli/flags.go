// Package cli is what the example programs share as commands: flags, signals
// and exit statuses.
package cli

import (
	"flag"
	"fmt"
	"os"
	"strconv"

	"github.com/gradfold/gradfold/opt"
)

// Count defines a flag for a number from 1 to limit. Its default is *n.
func Count(n *int, name string, limit int, usage string) {
	flag.Var(count{n, limit}, name, usage)
}

type count struct {
	n     *int
	limit int
}

// String is empty for 0, which keeps "(default 0)" out of the usage.
func (c count) String() string {
	if c.n == nil || *c.n == 0 {
		return ""
	}
	return strconv.Itoa(*c.n)
}

func (c count) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > c.limit {
		return fmt.Errorf("want a whole number from 1 to %d", c.limit)
	}
	*c.n = n
	return nil
}

// Moments defines the flag -bfloat16.
func Moments(p *opt.Precision) {
	flag.BoolFunc("bfloat16", "store the optimizer's moments in two bytes each", func(text string) error {
		on, err := strconv.ParseBool(text)
		*p = opt.FullPrecision
		if on {
			*p = opt.BFloat16
		}
		return err
	})
}

// Parse is flag.Parse for a program that takes only flags. Without the check, a
// folder given without -data would be ignored, and so would every flag after it.
func Parse() {
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "unexpected argument %q\n", flag.Arg(0))
		flag.Usage()
		os.Exit(2)
	}
}
