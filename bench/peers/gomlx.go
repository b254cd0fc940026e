package main

import (
	"github.com/gomlx/gomlx/backends/simplego"
	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"
	"github.com/gomlx/gomlx/pkg/core/tensors"
	"github.com/gomlx/gomlx/pkg/ml/context"
	"github.com/gomlx/gomlx/pkg/ml/layers"
	"github.com/gomlx/gomlx/pkg/ml/layers/activations"
	"github.com/gomlx/gomlx/pkg/ml/layers/attention"
	mlxtrain "github.com/gomlx/gomlx/pkg/ml/train"
	"github.com/gomlx/gomlx/pkg/ml/train/losses"
	"github.com/gomlx/gomlx/pkg/ml/train/optimizers"

	"github.com/gradfold/gradfold/hf"
)

// goMLXEntrant trains a classifier of the encoder's shape in GoMLX, on a batch whose
// sequences have one length. It has weights of its own, and is spared the clip.
func goMLXEntrant(r row, l *lab, shape modelShape, batch []hf.Sequence) (entrant, error) {
	backend, err := simplego.New("")
	if err != nil {
		return entrant{}, err
	}
	l.cleanups = append(l.cleanups, func() error { backend.Finalize(); return nil })
	var ids, labels []int32
	for _, s := range batch {
		for _, id := range s.IDs {
			ids = append(ids, int32(id))
		}
		labels = append(labels, int32(s.Labels[0]))
	}
	forward := func(ctx *context.Context, _ any, inputs []*graph.Node) []*graph.Node {
		return []*graph.Node{goMLXEncoder(ctx, shape, inputs[0])}
	}
	adamW := optimizers.Adam().LearningRate(tuningRate).WeightDecay(0.01).Done()
	trainer := mlxtrain.NewTrainer(backend, context.New(), forward, losses.SparseCategoricalCrossEntropyLogits, adamW, nil, nil)

	var history lossHistory
	step := func() error {
		metrics, err := trainer.TrainStep(nil,
			[]*tensors.Tensor{tensors.FromFlatDataAndDimensions(ids, len(batch), len(batch[0].IDs))},
			[]*tensors.Tensor{tensors.FromFlatDataAndDimensions(labels, len(batch), 1)})
		if err == nil {
			history = append(history, float64(tensors.ToScalar[float32](metrics[0])))
		}
		return err
	}
	return entrant{name: string(goMLXTeam), team: goMLXTeam, side: onCores(vectorSets()[0], r.threads, step), note: history.note}, nil
}

// goMLXEncoder is BERT with a classifier's head. It returns the logits.
func goMLXEncoder(ctx *context.Context, shape modelShape, ids *graph.Node) *graph.Node {
	const dropout = 0.1
	g := ids.Graph()
	addAndNormalize := func(ctx *context.Context, x, branch *graph.Node) *graph.Node {
		return layers.LayerNormalization(ctx, graph.Add(x, layers.DropoutStatic(ctx, branch, dropout)), -1).Done()
	}
	positions := ctx.VariableWithShape("positions", shapes.Make(dtypes.Float32, 1, ids.Shape().Dim(1), shape.Width)).ValueGraph(g)
	x := layers.Embedding(ctx.In("words"), ids, dtypes.Float32, shape.Vocabulary, shape.Width)
	x = addAndNormalize(ctx, positions, x)
	for i := range shape.Layers {
		block := ctx.Inf("block%d", i)
		attended := attention.SelfAttention(block, x, shape.Heads, shape.Width/shape.Heads).Dropout(dropout).Done()
		x = addAndNormalize(block.In("first"), x, attended)
		hidden := activations.Gelu(layers.DenseWithBias(block.In("up"), x, shape.Hidden))
		x = addAndNormalize(block.In("second"), x, layers.DenseWithBias(block.In("down"), hidden, shape.Width))
	}
	first := graph.Squeeze(graph.Slice(x, graph.AxisRange(), graph.AxisElem(0)), 1)
	pooled := graph.Tanh(layers.DenseWithBias(ctx.In("pooler"), first, shape.Width))
	return layers.DenseWithBias(ctx.In("head"), layers.DropoutStatic(ctx, pooled, dropout), classes)
}
