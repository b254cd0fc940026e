// Package tensorboard writes a run's curves as event files for TensorBoard.
//
//	board, err := tensorboard.Open("runs/first")
//	...
//	defer board.Close()
//	cfg.Observers = append(cfg.Observers, board.Observe)
//
// Then look at them with "tensorboard --logdir runs". All curves are plotted
// against the optimizer step:
//
//	train/loss, train/METRIC    each step's window
//	valid/loss, valid/METRIC    each validation
//	epoch/loss, epoch/METRIC    each epoch's training means
//	optimizer/lr
//	optimizer/grad_norm         before clipping
//	optimizer/noise_scale       under grad.Config.TrackNoise
//	grad_norm/PARAMETER         under train.Config.ParamNorms
//	throughput/steps_per_second
//	throughput/weight_per_second    samples or tokens, as Output.Weight counts them
//
// Throughput leaves out the time for validating and saving. A metric that is
// itself named "loss" appears as "metrics/loss" in its group.
package tensorboard
