//go:build mpi

package mpi

import (
	"fmt"
	"os"
	"strconv"
)

// inSlurmShell reports whether the process was started by hand, in the shell that is
// the first task of "srun --pty".
func inSlurmShell(pid int, getenv func(string) string) bool {
	return getenv("SLURM_PTY_PORT") != "" && getenv("SLURM_PROCID") == "0" && getenv("SLURM_TASK_PID") != strconv.Itoa(pid)
}

// hideSlurmStep lets Open MPI start alone in such a shell. It would take the step's
// number to mean that srun had started it, and abort for want of a PMI server.
func hideSlurmStep(openMPI bool) (restore func()) {
	const name = "SLURM_STEP_ID"
	step, set := os.LookupEnv(name)
	if !set || !openMPI || !inSlurmShell(os.Getpid(), os.Getenv) || os.Getenv("PMIX_RANK") != "" || os.Getenv("PMI_RANK") != "" {
		return func() {}
	}
	_ = os.Unsetenv(name) // Neither call can fail for this name.
	return func() { _ = os.Setenv(name, step) }
}

// checkAlone is for a process that MPI found to be alone. It fails if a launcher
// started several, each of which would silently be rank 0 of 1. Which launcher
// suits which MPI depends on how they were built, so only the outcome is judged.
func checkAlone(openMPI bool, pid int, getenv func(string) string) error {
	count := func(name string) int {
		n, _ := strconv.Atoi(getenv(name)) // An unset variable counts as 0.
		return n
	}
	var started int
	var launcher, advice string
	// Slurm comes last, since the other launchers start their daemons through srun.
	switch {
	case count("OMPI_COMM_WORLD_SIZE") > 0:
		started, launcher = count("OMPI_COMM_WORLD_SIZE"), "Open MPI"
		advice = "start it with mpiexec.mpich, or build it with -tags mpi,openmpi"
		if openMPI {
			advice = "use the mpirun of the same installation"
		}
	case count("MPI_LOCALNRANKS") > 0:
		started, launcher = max(count("PMI_SIZE"), count("MPI_LOCALNRANKS")), "MPICH"
		advice = "an MPICH that was built on PMIx, as Ubuntu 24.04's is, needs mpirun.openmpi"
		if openMPI {
			advice = "start it with mpirun.openmpi, or build it with -tags mpi,mpich"
		}
	case inSlurmShell(pid, getenv):
		return nil
	case count("SLURM_STEP_NUM_TASKS") > 0:
		started, launcher = count("SLURM_STEP_NUM_TASKS"), "Slurm"
		advice = "give srun the --mpi option that suits the library"
	default:
		started, launcher = count("PMI_SIZE"), "another system"
		advice = "use the launcher of the library"
	}
	if started <= 1 {
		return nil
	}
	linked := "MPICH or a relative"
	if openMPI {
		linked = "Open MPI"
	}
	return fmt.Errorf("the program is linked with %s but was started by the launcher of %s, which started %d processes that would each train alone: %s",
		linked, launcher, started, advice)
}
