package hf_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/hf"
	"github.com/gradfold/gradfold/nn"
	"github.com/gradfold/gradfold/opt"
)

// tiny is a model that testdata/make_models.py wrote, or an adapter in a folder within its base's.
type tiny string

var tinyModels = []tiny{
	"bert-masked", "bert-classifier", "llama", "llama-classifier", "mistral", "qwen2", "qwen3",
	"v5-bert-classifier", "v5-llama", "v5-qwen3",
	"llama/lora", "mistral/lora", "qwen2/lora", "qwen3/lora", "qwen2/lora-classifier",
	"bert-classifier/lora", "bert-sentence/lora-classifier",
}

func (m tiny) dir() string { return filepath.Join("testdata", "models", string(m)) }

// arguments returns those with which Load opens the model.
func (m tiny) arguments() (string, hf.Options) {
	if base, _, isAdapter := strings.Cut(string(m), "/"); isAdapter {
		return tiny(base).dir(), hf.Options{Adapter: m.dir()}
	}
	return m.dir(), hf.Options{}
}

func (m tiny) load(t testing.TB) *hf.Model[float32] {
	t.Helper()
	dir, o := m.arguments()
	return loadModel(t, dir, o)
}

func loadModel(t testing.TB, dir string, o hf.Options) *hf.Model[float32] {
	t.Helper()
	model, err := hf.Load[float32](dir, o)
	require.NoError(t, err)
	return model
}

// reference is what Python computed from a tiny model.
type reference struct {
	Batches                    [][]hf.Sequence
	Pairs                      [][]hf.Pair
	Hidden, Logits, Embeddings []float64
	Pooled                     map[string][]float64
	Generated                  []int
	Losses                     []float64
	Norms                      map[string]float64
}

func (m tiny) expected(t testing.TB) (r reference) {
	t.Helper()
	readJSONFile(t, filepath.Join(m.dir(), "expected.json"), &r)
	return r
}

// copied returns a copy of the folder, which a test may change.
func (m tiny) copied(t testing.TB) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "copy")
	require.NoError(t, os.CopyFS(dir, os.DirFS(m.dir())))
	return dir
}

func readJSONFile(t testing.TB, path string, into any) {
	t.Helper()
	require.NoError(t, json.Unmarshal(fileBytes(t, path), into))
}

func fileBytes(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func putFile(t testing.TB, dir, name, text string) {
	t.Helper()
	path := filepath.Join(dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o666))
}

// setFields puts the fields of a JSON object, written without its braces, into a file's.
func setFields(t testing.TB, dir, name, fields string) {
	t.Helper()
	var all map[string]json.RawMessage
	readJSONFile(t, filepath.Join(dir, name), &all)
	require.NoError(t, json.Unmarshal([]byte("{"+fields+"}"), &all))
	text, err := json.Marshal(all)
	require.NoError(t, err)
	putFile(t, dir, name, string(text))
}

// editTensors writes a safetensors file again in float32, with what edit makes of its tensors.
func editTensors(t testing.TB, path string, edit func(tensors map[string]storedTensor)) {
	t.Helper()
	shapes, err := checkpoint.Shapes(path)
	require.NoError(t, err)
	tensors := map[string]storedTensor{}
	for name, shape := range shapes {
		size := 1
		for _, n := range shape {
			size *= n
		}
		tensors[name] = storedTensor{make([]float32, size), shape}
	}
	asParams := func() *grad.Params[float32] {
		ps := new(grad.Params[float32])
		for name, tensor := range tensors {
			_, err := ps.Add(name, tensor.data, tensor.shape...)
			require.NoError(t, err)
		}
		return ps
	}
	require.NoError(t, checkpoint.Load(path, asParams()))
	edit(tensors)
	require.NoError(t, checkpoint.Export(path, asParams(), checkpoint.ExportOptions{}))
}

type storedTensor struct {
	data  []float32
	shape []int
}

// infer returns a copy of what a method of a model gives on a tape for inference.
func infer[A grad.Float](t testing.TB, method func(*nn.Tape[A], []hf.Sequence) nn.Value[A], batch []hf.Sequence) [][]A {
	t.Helper()
	tape := nn.NewTape[A](nil)
	value := method(tape, batch)
	require.NoError(t, tape.Err())
	n, cols := value.Shape()
	rows := make([][]A, n)
	for i := range rows {
		rows[i] = append(rows[i], value.Data()[i*cols:][:cols]...)
	}
	return rows
}

// requireClose compares the first columns of got, as many as want has.
func requireClose[A grad.Float](t testing.TB, want []float64, got [][]A, tolerance float64) {
	t.Helper()
	require.NotEmpty(t, want)
	require.Zero(t, len(want)%len(got), "the number of rows")
	cols := len(want) / len(got)
	for i, w := range want {
		require.InDelta(t, w, float64(got[i/cols][i%cols]), tolerance, "row %d, column %d", i/cols, i%cols)
	}
}

// descent is a run of plain SGD.
type descent[A grad.Float] struct {
	params *grad.Params[A]
	tape   *nn.Tape[A]
	sums   *grad.Accumulator[A]
	sgd    opt.Optimizer[A]
	steps  uint64
}

func newDescent[A grad.Float](t testing.TB, model *hf.Model[A], microBatches int) *descent[A] {
	t.Helper()
	ps := model.Params()
	sums, err := grad.NewAccumulator(ps, grad.Config{Steps: microBatches})
	require.NoError(t, err)
	sgd, err := opt.NewSGD(ps, opt.SGDConfig{})
	require.NoError(t, err)
	return &descent[A]{params: ps, tape: nn.NewTape(ps), sums: sums, sgd: sgd}
}

// add runs one micro-batch, steps at the rate of make_models.py if that fills the window, and returns the loss.
func (d *descent[A]) add(t testing.TB, forward func(*nn.Tape[A]) nn.Loss[A]) float64 {
	t.Helper()
	d.steps++
	d.tape.Reset(d.steps)
	loss := forward(d.tape)
	grads, err := d.tape.Backward(loss)
	require.NoError(t, err)
	require.NoError(t, d.sums.Add(loss.Weight, grads...))
	if d.sums.Ready() {
		g, err := d.sums.Take()
		require.NoError(t, err)
		require.NoError(t, d.sgd.Step(g, 0.05))
	}
	return loss.Mean()
}

// tune takes a step on each batch.
func tune(t testing.TB, model *hf.Model[float32], batches ...[]hf.Sequence) {
	t.Helper()
	d := newDescent(t, model, 1)
	for _, batch := range batches {
		d.add(t, func(tape *nn.Tape[float32]) nn.Loss[float32] { return model.Loss(tape, batch) })
	}
}

// valuesOf returns a copy of all that a model trains.
func valuesOf[A grad.Float](model *hf.Model[A]) map[string][]A {
	all := map[string][]A{}
	for p := range model.Params().All() {
		all[p.Name()] = append([]A{}, p.Data()...)
	}
	return all
}

func generated[A grad.Float](t testing.TB, model *hf.Model[A], prompt []int, o hf.GenerateOptions) (tokens []int) {
	t.Helper()
	for token, err := range model.Generate(t.Context(), prompt, o) {
		require.NoError(t, err)
		tokens = append(tokens, token)
	}
	return tokens
}
