//go:build !purego

package gemm

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestGODEBUGKeepsProductsFromUsingFMA(t *testing.T) {
	const setting = "cpu.fma=off"
	if os.Getenv("GODEBUG") == setting {
		require.Same(t, &shapeGo, activeShape())
		return
	}
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "GODEBUG="+setting)
	out, err := child.CombinedOutput()
	require.NoError(t, err, "%s", out)
}
