// Handwritten trains the Fashion-MNIST network of examples/digits on layers whose
// backward passes are written by hand. It is the peer that shows what package nn costs.
package main

import (
	"compress/gzip"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/train"
)

// These are the settings of examples/digits.
const batch, validBatch, rate, seed = 128, 256, 2e-3, 1

type sample struct {
	pixels []byte
	label  int
}

func main() {
	data := flag.String("data", "", "the `folder` with the four gzipped files of Fashion-MNIST")
	epochs := flag.Int("epochs", 5, "how many epochs to train for")
	microBatch := flag.Int("micro-batch", 32, "the images in a micro-batch, which must divide 128")
	flag.Parse()
	if *microBatch < 1 || batch%*microBatch != 0 {
		log.Fatalf("-micro-batch is %d, which does not divide %d", *microBatch, batch)
	}
	if err := run(*data, *epochs, *microBatch); err != nil {
		log.Fatal(err)
	}
}

func run(data string, epochs, microBatch int) error {
	samples, trainErr := read(data, "train")
	heldOut, testErr := read(data, "t10k")
	model, modelErr := newNetwork(seed)
	if err := errors.Join(trainErr, testErr, modelErr); err != nil {
		return err
	}
	adamW, err := opt.NewAdamW(&model.params, opt.DefaultAdamW())
	if err != nil {
		return err
	}
	steps := epochs * ((len(samples) + batch - 1) / batch)
	trainer, err := train.New(train.Config[float32, []sample]{
		Devices:      []train.Model[float32, []sample]{model},
		Optimizer:    adamW,
		Schedule:     opt.Warmup(steps/20, opt.Cosine(rate, 0, steps-steps/20)),
		Accumulation: grad.Config{Steps: batch / microBatch, Mode: grad.MeanOfSums, MaxNorm: 1},
		Train:        train.Shuffled(samples, microBatch, seed),
		Valid:        train.Shuffled(heldOut, validBatch, seed),
		Epochs:       epochs,
		Observers:    []train.Observer{train.Progress(os.Stdout)},
	})
	if err != nil {
		return err
	}
	fmt.Println("kernels", grad.Kernels())
	if _, err := trainer.Fit(context.Background()); err != nil {
		return err
	}
	score, err := model.ValidStep(context.Background(), heldOut)
	fmt.Printf("accuracy %.4f\n", score.Metrics["accuracy"])
	return err
}

// read returns one part of the data set.
func read(dir, part string) ([]sample, error) {
	const imagesHeader, labelsHeader = 16, 8
	images, imagesErr := gunzip(filepath.Join(dir, part+"-images-idx3-ubyte.gz"))
	labels, labelsErr := gunzip(filepath.Join(dir, part+"-labels-idx1-ubyte.gz"))
	if err := errors.Join(imagesErr, labelsErr); err != nil {
		return nil, err
	}
	if len(labels) < labelsHeader || len(images)-imagesHeader != (len(labels)-labelsHeader)*sizes[0] {
		return nil, fmt.Errorf("the %s files in %s do not hold a label for each image of 28 × 28", part, dir)
	}
	var samples []sample
	for i, label := range labels[labelsHeader:] {
		samples = append(samples, sample{images[imagesHeader+i*sizes[0]:][:sizes[0]], int(label)})
	}
	return samples, nil
}

func gunzip(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // It was only read.
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(unzipped)
}
