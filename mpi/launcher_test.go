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
	const pid = 100
	pty := func(rank, task string) environment {
		return environment{"SLURM_STEP_NUM_TASKS": "8", "PMI_SIZE": "8", "SLURM_PTY_PORT": "4000", "SLURM_PROCID": rank, "SLURM_TASK_PID": task}
	}
	mpirunInPTY := pty("0", "99")
	mpirunInPTY["OMPI_COMM_WORLD_SIZE"] = "3"
	for name, c := range map[string]struct {
		env  environment
		want string
	}{
		"no launcher":                  {environment{}, ""},
		"a batch script":               {environment{"SLURM_NTASKS": "8"}, ""},
		"mpirun -n 1 in an allocation": {environment{"OMPI_COMM_WORLD_SIZE": "1", "SLURM_STEP_NUM_TASKS": "8"}, ""},
		"mpiexec -n 1":                 {environment{"MPI_LOCALNRANKS": "1", "PMI_SIZE": "1"}, ""},
		"a shell of srun --pty":        {pty("0", "99"), ""},
		"srun --pty of the program":    {pty("0", "100"), "started 8 processes"},
		"srun --pty of a script":       {pty("1", "99"), "started 8 processes"},
		"mpirun in that shell":         {mpirunInPTY, "started 3 processes"},
		"srun":                         {environment{"SLURM_STEP_NUM_TASKS": "8"}, "--mpi option"},
		"mpiexec, one on each host":    {environment{"MPI_LOCALNRANKS": "1", "PMI_SIZE": "2"}, "started 2 processes"},
		"another launcher":             {environment{"PMI_SIZE": "2"}, "started 2 processes"},
	} {
		for _, openMPI := range []bool{false, true} {
			if err := checkAlone(openMPI, pid, c.env.get); c.want == "" {
				assert.NoError(t, err, name)
			} else {
				assert.ErrorContains(t, err, c.want, name)
			}
		}
	}
	assert.ErrorContains(t, checkAlone(false, pid, environment{"MPI_LOCALNRANKS": "2"}.get), "built on PMIx")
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
