//go:build mpi

package mpi_test

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/mpi"
)

func TestTheDigitsExampleLearnsUnderALauncher(t *testing.T) {
	tags, program := "mpi,mpich", filepath.Join(t.TempDir(), "digits")
	if mpi.LinkedOpenMPI() {
		tags = "mpi,openmpi"
	}
	built, err := exec.CommandContext(t.Context(), "go", "build", "-tags", tags, "-o", program, "../examples/digits").CombinedOutput()
	require.NoError(t, err, "%s", built)

	own, _ := launchers()
	out, err := own.RunProgram(t, limit, 2, program)
	require.NoError(t, err, out)
	results := regexp.MustCompile(`(?m)^accuracy ([\d.]+)`).FindAllStringSubmatch(out, -1)
	require.Len(t, results, 1, "only rank 0 prints:\n%s", out)
	accuracy, err := strconv.ParseFloat(results[0][1], 64)
	require.NoError(t, err)
	require.GreaterOrEqual(t, accuracy, 0.95)
}
