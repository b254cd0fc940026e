//go:build mpi

package mpi

var LinkedOpenMPI = linkedOpenMPI

// SetMessageSize shortens the messages of c.
func (c *Comm) SetMessageSize(n int) {
	for i := range c.links {
		l := &c.links[i]
		l.out.buffer, l.in.buffer = l.out.buffer[:n], l.in.buffer[:n]
	}
}

// Work lets MPI go on with the messages that a failed exchange has left behind.
func (c *Comm) Work() {
	for i := range c.links {
		_ = c.links[i].out.poll()
	}
}
