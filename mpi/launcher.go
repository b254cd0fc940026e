//go:build mpi

package mpi

import (
	"fmt"
	"strconv"
)

// checkLauncher refuses the other MPI's launcher, under which every process
// would silently be rank 0 of 1.
func checkLauncher(openMPI bool, getenv func(string) string) error {
	byOpenMPI, byMPICH := getenv("OMPI_COMM_WORLD_SIZE") != "", getenv("MPI_LOCALNRANKS") != ""
	switch {
	case openMPI && byMPICH && !byOpenMPI:
		return fmt.Errorf(wrongLauncher, "Open MPI", "MPICH", "mpirun.openmpi", "mpich")
	case !openMPI && byOpenMPI && !byMPICH:
		return fmt.Errorf(wrongLauncher, "MPICH", "Open MPI", "mpiexec.mpich", "openmpi")
	}
	return nil
}

const wrongLauncher = "the program is linked with %s but was started by the launcher of %s: start it with %s, or build it with -tags mpi,%s"

// checkAlone is for a process that MPI found to be alone. It refuses any other
// launcher that started several processes and could not tell MPI so.
func checkAlone(getenv func(string) string) error {
	// The first that is set decides: mpirun itself starts its daemons through srun.
	for _, name := range []string{"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"} {
		n, err := strconv.Atoi(getenv(name))
		if err != nil {
			continue
		}
		if n > 1 {
			return fmt.Errorf("the launcher started %d processes (%s) but MPI sees only this one: use the launcher of the linked MPI, or give srun the --mpi option that suits it", n, name)
		}
		break
	}
	return nil
}
