//go:build mpi

package mpi

/*
#cgo !openmpi,!mpich,!mpicc pkg-config: mpi
#cgo openmpi pkg-config: ompi-c
#cgo mpich pkg-config: mpich

// Go's build cache sees flags, but not tags or pkg-config names. Without these it
// would answer a build for one MPI with the code that it compiled for the other.
#cgo openmpi CFLAGS: -DGRADFOLD_OPENMPI
#cgo mpich CFLAGS: -DGRADFOLD_MPICH

#include <mpi.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>

// A copy of MPI_COMM_WORLD, so that our messages never meet those of C code in the same program.
static MPI_Comm world;

#ifndef OPEN_MPI
#define OPEN_MPI 0
#endif

// MPI and its network drivers may install signal handlers, which would take
// panics and os/signal away from Go, so Go's are put back.
static int gf_init_thread(int *serialized) {
	static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2};
	enum { count = sizeof signals / sizeof *signals };
	struct sigaction saved[count];
	int provided = MPI_THREAD_SINGLE;
	for (int i = 0; i < count; i++) sigaction(signals[i], NULL, &saved[i]);
	int rc = MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided);
	for (int i = 0; i < count; i++) sigaction(signals[i], &saved[i], NULL);
	*serialized = provided >= MPI_THREAD_SERIALIZED;
	return rc;
}

static int gf_join(int *rank, int *size) {
	int rc = MPI_Comm_dup(MPI_COMM_WORLD, &world);
	if (rc == MPI_SUCCESS) rc = MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
	if (rc == MPI_SUCCESS) rc = MPI_Comm_rank(world, rank);
	if (rc == MPI_SUCCESS) rc = MPI_Comm_size(world, size);
	return rc;
}

static int gf_begin(bool sending, char *data, int n, int peer, int tag, MPI_Request *request) {
	if (sending) return MPI_Isend(data, n, MPI_BYTE, peer, tag, world, request);
	return MPI_Irecv(data, n, MPI_BYTE, peer, tag, world, request);
}

// These two return their results by value, since a Go pointer passed to C costs an allocation.
typedef struct { int rc, found, tag, n; } gf_result;

static gf_result gf_probe(int peer) {
	gf_result r = {0};
	MPI_Status status;
	r.rc = MPI_Iprobe(peer, MPI_ANY_TAG, world, &r.found, &status);
	if (r.rc == MPI_SUCCESS && r.found) {
		r.tag = status.MPI_TAG;
		r.rc = MPI_Get_count(&status, MPI_BYTE, &r.n);
	}
	return r;
}

static gf_result gf_test(MPI_Request *request) {
	gf_result r = {0};
	r.rc = MPI_Test(request, &r.found, MPI_STATUS_IGNORE);
	return r;
}

static void gf_abort(int code) { MPI_Abort(MPI_COMM_WORLD, code); }

static void gf_nap(void) { nanosleep(&(struct timespec){.tv_nsec = 100 * 1000}, NULL); }
*/
import "C"

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"
)

// library is held during every call of MPI. MPI_THREAD_SERIALIZED lets any
// thread call, one at a time. Only start and finalize block while holding it.
var library sync.Mutex

func linkedOpenMPI() bool { return C.OPEN_MPI != 0 }

// start and finalize must run on one and the same thread.
func start() (rank, size int, err error) {
	library.Lock()
	defer library.Unlock()
	var started, serialized, r, n C.int
	if C.MPI_Initialized(&started); started != 0 {
		return 0, 0, errors.New("MPI has been started before, and a process can join only one job")
	}
	if err := failure("MPI_Init_thread", C.gf_init_thread(&serialized)); err != nil {
		return 0, 0, err
	}
	if serialized == 0 {
		return 0, 0, errors.New("this MPI was built without MPI_THREAD_SERIALIZED, which goroutines need")
	}
	err = failure("MPI_Comm_dup", C.gf_join(&r, &n))
	return int(r), int(n), err
}

func finalize() error {
	library.Lock()
	defer library.Unlock()
	return failure("MPI_Finalize", C.MPI_Finalize())
}

// abort needs library to be held.
func abort(code int) { C.gf_abort(C.int(code)) }

// request is one message on its way, and the buffer that it travels from or to.
//
// MPI is never given Go's memory. RDMA transports cache the registration of a
// buffer by its address, and learn that memory was freed by hooking libc. Go
// returns pages to the system without libc, so a later slice at the same address
// would silently be sent from the old pages. The buffer therefore comes from
// libc, and stays in place until MPI has been finalized.
type request struct {
	handle C.MPI_Request
	active bool
	buffer []byte
}

// allocate gives r a buffer for messages of up to size bytes. Only the pages
// that are used take memory.
func (r *request) allocate(size int) {
	r.buffer = unsafe.Slice((*byte)(C.malloc(C.size_t(size))), size)
}

func (r *request) free() {
	C.free(unsafe.Pointer(&r.buffer[0]))
	r.buffer = nil
}

// The calls that begin a message.
const (
	isend = "MPI_Isend"
	irecv = "MPI_Irecv"
)

// begin starts to send or to fill the first size bytes of the buffer.
func (r *request) begin(call string, size, peer int, t tag) error {
	library.Lock()
	defer library.Unlock()
	rc := C.gf_begin(call == isend, (*C.char)(unsafe.Pointer(&r.buffer[0])), C.int(size), C.int(peer), C.int(t), &r.handle)
	r.active = rc == C.MPI_SUCCESS
	return failure(call, rc)
}

// poll lets MPI work, and clears active once the message is through or has failed.
func (r *request) poll() error {
	if !r.active {
		return nil
	}
	library.Lock()
	defer library.Unlock()
	result := C.gf_test(&r.handle)
	r.active = result.found == 0 && result.rc == C.MPI_SUCCESS
	return failure("MPI_Test", result.rc)
}

// probe describes the next message from peer, if one has come.
func probe(peer int) (t tag, size int, found bool, err error) {
	library.Lock()
	defer library.Unlock()
	result := C.gf_probe(C.int(peer))
	return tag(result.tag), int(result.n), result.found != 0, failure("MPI_Iprobe", result.rc)
}

// yield offers the core to other processes. nap gives it up for 100 µs, which
// is less than time.Sleep can do.
func yield() { C.sched_yield() }
func nap()   { C.gf_nap() }

func failure(call string, rc C.int) error {
	if rc == C.MPI_SUCCESS {
		return nil
	}
	var text [C.MPI_MAX_ERROR_STRING]C.char
	var n C.int
	C.MPI_Error_string(rc, &text[0], &n)
	return fmt.Errorf("%s: %s", call, C.GoStringN(&text[0], n))
}
