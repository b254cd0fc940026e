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
// A save renames a complete file over the old one, so on Unix a crash leaves either
// the old checkpoint or the new one. A load restores every part or none.
//
// Files are safetensors, which Python reads. [LoadWeights] starts from a model that
// another program wrote, whatever its names, layout and shards, and [Export] writes
// one for other programs. Load also continues a run whose optimizer state PyTorch saved.
package checkpoint
