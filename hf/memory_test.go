package hf_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/hf"
	"github.com/gradfold/gradfold/nn"
)

// deepened returns a copy of the tiny qwen2 in which its second block is repeated.
func deepened(t *testing.T, layers int) string {
	dir := tiny("qwen2").copied(t)
	setFields(t, dir, "config.json", fmt.Sprintf(`"num_hidden_layers": %d, "layer_types": null`, layers))
	editTensors(t, filepath.Join(dir, "model.safetensors"), func(tensors map[string]storedTensor) {
		for name, tensor := range tensors {
			for i := 2; i < layers && strings.Contains(name, "layers.1."); i++ {
				tensors[strings.Replace(name, "layers.1.", fmt.Sprintf("layers.%d.", i), 1)] = storedTensor{slices.Clone(tensor.data), tensor.shape}
			}
		}
	})
	return dir
}

func TestInferenceKeepsNoEarlierBlocksValues(t *testing.T) {
	peak := func(layers int) int {
		tape := nn.NewTape[float32](nil)
		loadModel(t, deepened(t, layers), hf.Options{}).Hidden(tape, longBatch(8, 60, 0))
		require.NoError(t, tape.Err())
		return tape.Bytes()
	}
	require.Less(t, peak(20), peak(3)*5/4)
}

func TestRecomputeKeepsLittleOfEachBlock(t *testing.T) {
	dir := deepened(t, 16)
	peak := func(recompute bool) int {
		model := loadModel(t, dir, hf.Options{LoRA: hf.LoRA{Rank: 2}, Recompute: recompute})
		tape := nn.NewTape(model.Params())
		_, err := tape.Backward(model.Loss(tape, longBatch(8, 60, 0)))
		require.NoError(t, err)
		return tape.Bytes()
	}
	require.Less(t, peak(true), peak(false)/4)
}

func pairsOf(texts []hf.Sequence) (pairs []hf.Pair) {
	for two := range slices.Chunk(texts, 2) {
		pairs = append(pairs, hf.Pair{Anchor: two[0], Positive: two[1]})
	}
	return pairs
}

func TestContrastiveLossKeepsLittleOfEachPair(t *testing.T) {
	model := tiny("bert-sentence").load(t)
	peak := func(pairs int) int {
		tape := nn.NewTape(model.Params())
		_, err := tape.Backward(model.ContrastiveLoss(tape, pairsOf(longBatch(2*pairs, 40, 0))))
		require.NoError(t, err)
		return tape.Bytes()
	}
	require.Less(t, peak(64), peak(16)*3/2)
}

// More anchors than are scored at once must give the loss and the gradient of the plain formula.
func TestContrastiveLossOfALargeBatchIsThePlainFormula(t *testing.T) {
	texts := longBatch(2*300, 8, 0)
	var anchors, positives []hf.Sequence
	var targets []int
	for i, pair := range pairsOf(texts) {
		anchors, positives, targets = append(anchors, pair.Anchor), append(positives, pair.Positive), append(targets, i)
	}
	plain, grouped := tiny("bert-sentence").load(t), tiny("bert-sentence").load(t)
	var accuracy float64
	want := newDescent(t, plain, 1).add(t, func(tape *nn.Tape[float32]) nn.Loss[float32] {
		scores := nn.Scale(nn.MatMulT(nn.Normalize(plain.Embed(tape, anchors)), nn.Normalize(plain.Embed(tape, positives))), 20)
		accuracy, _ = nn.Accuracy(scores, targets)
		return nn.CrossEntropy(scores, targets)
	})
	d := newDescent(t, grouped, 1)
	got := d.add(t, func(tape *nn.Tape[float32]) nn.Loss[float32] { return grouped.ContrastiveLoss(tape, pairsOf(texts)) })
	require.Equal(t, want, got)
	require.Len(t, d.tape.Metrics(), 1)
	require.InDelta(t, accuracy, d.tape.Metrics()[0].Mean, 1e-12)
	after := valuesOf(grouped)
	for name, values := range valuesOf(plain) {
		require.InDeltaSlice(t, values, after[name], 1e-6, name)
	}
}
