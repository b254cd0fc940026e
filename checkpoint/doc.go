// Package checkpoint saves training state to a file, and restores it so that a
// run goes on to the same bits.
//
// Pass [Save] everything that has state: the parameters, the accumulator, the
// optimizer, or any [state.Part] of your own.
//
//	err := checkpoint.Save("run.safetensors", &params, accumulator, adam)
//
// To resume, build the same objects with the same configuration, and pass them
// to [Load]. A file holds state, never configuration.
//
//	err := checkpoint.Load("run.safetensors", &params, accumulator, adam)
//
// A save replaces the old file in one step, so a crash leaves either the old
// checkpoint or the new one. A load restores every part or none.
//
// Files are safetensors, which Python reads. In the other direction, Load fills
// parameters from F64, F32, F16 or BF16 weights that another program wrote.
package checkpoint
