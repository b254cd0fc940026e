//go:build mpi

package mpi

import (
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

type environment map[string]string

func (e environment) get(name string) string { return e[name] }

func TestBeingAloneIsRefusedOnlyIfSeveralWereStarted(t *testing.T) {
	assert.ErrorContains(t, checkAlone(environment{"SLURM_STEP_NUM_TASKS": "8"}.get), "started 8 processes")
	assert.ErrorContains(t, checkAlone(environment{"PMI_SIZE": "2"}.get), "started 2 processes")
	assert.NoError(t, checkAlone(environment{}.get))
	assert.NoError(t, checkAlone(environment{"SLURM_NTASKS": "8"}.get), "a batch script that runs the program directly")
	assert.NoError(t, checkAlone(environment{"OMPI_COMM_WORLD_SIZE": "1", "SLURM_STEP_NUM_TASKS": "8"}.get), "mpirun -n 1 in an allocation")
}

func TestTheBuildTagChoosesTheLibrary(t *testing.T) {
	info, _ := debug.ReadBuildInfo()
	var tags []string
	for _, setting := range info.Settings {
		if setting.Key == "-tags" {
			tags = strings.Split(setting.Value, ",")
		}
	}
	openMPI := slices.Contains(tags, "openmpi")
	if !openMPI && !slices.Contains(tags, "mpich") {
		t.Skip("no tag names a library")
	}
	assert.Equal(t, openMPI, linkedOpenMPI())
}
