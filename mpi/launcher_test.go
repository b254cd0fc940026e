//go:build mpi

package mpi

import (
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
