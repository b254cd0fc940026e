// Package bench holds gradfold's benchmarks, which need only Go:
//
//	go test -bench . ./bench
//
// Most of them time two ways of doing the same work in alternating turns and
// report the ratio, which holds up on a noisy machine where a time does not.
// README.md in this folder says what each side does and is charged for. The
// comparison with other libraries is the module in peers.
package bench
