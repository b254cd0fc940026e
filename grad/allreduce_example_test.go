package grad_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"time"

	"github.com/gradfold/gradfold/grad"
)

// sockets is a Collective with one connection to each other process.
type sockets struct {
	rank  int
	conns []net.Conn // by rank; this process's own is nil
}

func (s sockets) Rank() int { return s.rank }
func (s sockets) Size() int { return len(s.conns) }

func (s sockets) Exchange(ctx context.Context, send, recv [][]byte) (err error) {
	results, started := make(chan error), 0
	for r, conn := range s.conns {
		if r == s.rank {
			continue
		}
		stop := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })
		defer stop()
		// All transfers run at once: two processes that both wrote first would deadlock.
		if len(send[r]) > 0 {
			started++
			go func() { _, err := conn.Write(send[r]); results <- err }()
		}
		started++
		go func() { _, err := io.ReadFull(conn, recv[r]); results <- err }()
	}
	for range started {
		err = errors.Join(err, <-results)
	}
	return errors.Join(err, ctx.Err())
}

// joinedGradient is one process's part in one step.
func joinedGradient(ctx context.Context, c grad.Collective, tokens float64, gradient float32) ([]float32, error) {
	var ps grad.Params[float32]
	w, err := ps.Add("w", make([]float32, 1))
	if err != nil {
		return nil, err
	}
	acc, err := grad.NewAccumulator(&ps, grad.Config{Steps: 1})
	if err != nil {
		return nil, err
	}
	if err := acc.Add(tokens, w.Dense([]float32{gradient})); err != nil {
		return nil, err
	}
	if err := acc.AllReduce(ctx, c); err != nil {
		return nil, err
	}
	g, err := acc.Take()
	if err != nil {
		return nil, err
	}
	values, _ := g.Values("w")
	return values, nil
}

// Two goroutines stand in for two processes. One has the gradient 8 from 1
// token, and the other 4 from 3 tokens.
func ExampleAccumulator_AllReduce() {
	left, right := net.Pipe()
	results := make(chan []float32)
	process := func(c grad.Collective, tokens float64, gradient float32) {
		values, err := joinedGradient(context.Background(), c, tokens, gradient)
		if err != nil {
			log.Fatal(err)
		}
		results <- values
	}
	go process(sockets{0, []net.Conn{nil, left}}, 1, 8)
	go process(sockets{1, []net.Conn{right, nil}}, 3, 4)
	fmt.Println(<-results, <-results)
	// Output: [5] [5]
}
