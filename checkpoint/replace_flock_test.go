//go:build darwin || dragonfly || freebsd || linux || netbsd || openbsd

package checkpoint

import (
	"bufio"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/state"
)

// generation is state in which every element says which save wrote it.
type generation []int64

const generationSize = 100_000 // several writes

func (g generation) State(r *state.Registry) {
	state.Tensor(r, "first", g[:len(g)/2])
	state.Tensor(r, "second", g[len(g)/2:])
}

func saveGeneration(path string, n int64) error {
	return Save(path, generation(slices.Repeat([]int64{n}, generationSize)))
}

func loadGeneration(path string) (int64, error) {
	g := make(generation, generationSize)
	if err := Load(path, g); err != nil {
		return 0, err
	}
	if slices.Min(g) != slices.Max(g) {
		return 0, fmt.Errorf("a mix of the saves %d and %d", slices.Min(g), slices.Max(g))
	}
	return g[0], nil
}

const childVariable = "CHECKPOINT_TEST_CHILD_PATH"

// child runs the current test again in a process that finds path in childVariable.
func child(t *testing.T, path string) *exec.Cmd {
	if testing.Short() {
		t.Skip("an emulated test binary cannot start itself")
	}
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.Command(self, "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
	cmd.Env = append(os.Environ(), childVariable+"="+path)
	return cmd
}

func TestAKilledSaverAlwaysLeavesAWholeFile(t *testing.T) {
	if path := os.Getenv(childVariable); path != "" {
		for n := int64(1); ; n++ {
			start := time.Now()
			require.NoError(t, saveGeneration(path, n))
			fmt.Println(int64(time.Since(start)))
		}
	}
	path := tempPath(t)
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	interrupted := 0
	for range 200 {
		saver := child(t, path)
		output, err := saver.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, saver.Start())

		// The first save's duration spreads the kills over the next, on any disk.
		var took time.Duration
		_, err = fmt.Fscanln(bufio.NewReader(output), &took)
		time.Sleep(time.Duration(random.Float64() * float64(took)))
		require.NoError(t, saver.Process.Signal(syscall.SIGKILL))
		require.ErrorContains(t, saver.Wait(), "killed")
		require.NoError(t, err)

		_, err = loadGeneration(path)
		require.NoError(t, err)
		leftovers := len(namesIn(t, filepath.Dir(path))) - 1
		require.LessOrEqual(t, leftovers, 1, "an earlier leftover was not cleared")
		interrupted += leftovers
	}
	t.Logf("%d kills left a temporary file", interrupted)
	assert.Positive(t, interrupted, "no kill came during a save")
	require.NoError(t, saveGeneration(path, 0))
	assert.Equal(t, []string{"run.safetensors"}, namesIn(t, filepath.Dir(path)))
}

// A limit on file size makes the kernel cut a write short and fail the next, as
// a full disk does, and needs no privilege. It would hit the test's own output
// too, hence the child.
func TestAFullDiskLeavesTheOldFileAndReturnsTheCause(t *testing.T) {
	if path := os.Getenv(childVariable); path != "" {
		var unlimited syscall.Rlimit
		require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &unlimited))
		for _, limit := range []syscall.Rlimit{{Cur: 0}, {Cur: 100}, {Cur: chunkSize}, {Cur: 8 * generationSize}} {
			limit.Max = unlimited.Max
			require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
			err := saveGeneration(path, 2)
			require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &unlimited))
			require.ErrorIs(t, err, syscall.EFBIG)
			require.Equal(t, []string{"run.safetensors"}, namesIn(t, filepath.Dir(path)))
		}
		return
	}
	path := tempPath(t)
	saver := child(t, path)
	require.NoError(t, saveGeneration(path, 1))
	output, err := saver.CombinedOutput()
	require.NoError(t, err, "%s", output)
	n, err := loadGeneration(path)
	require.NoError(t, err)
	assert.EqualValues(t, 1, n)
}

func TestConcurrentSavesAndLoadsAllSucceed(t *testing.T) {
	path, rounds := tempPath(t), 15
	if testing.Short() {
		rounds = 1
	}
	var savers sync.WaitGroup
	for n := range int64(4) {
		savers.Add(1)
		go func() {
			defer savers.Done()
			for range rounds {
				assert.NoError(t, saveGeneration(path, n))
				_, err := loadGeneration(path)
				assert.NoError(t, err)
			}
		}()
	}
	savers.Wait()
	assert.Equal(t, []string{"run.safetensors"}, namesIn(t, filepath.Dir(path)))
}

func TestASaverGivesUpAFileThatWasSweptBeforeItsLock(t *testing.T) {
	path := tempPath(t)
	file, err := os.Create(path)
	require.NoError(t, err)
	sweeper, err := os.Open(path)
	require.NoError(t, err)
	require.NoError(t, tryLock(sweeper, syscall.LOCK_SH))
	assert.False(t, claim(file), "it is about to be removed")
	require.NoError(t, sweeper.Close())
	removeIfAbandoned(path)
	assert.False(t, claim(file), "it has been removed")
	require.NoError(t, file.Close())
}

func TestALoadKeepsTheFileThatItOpened(t *testing.T) {
	path := tempPath(t)
	require.NoError(t, Save(path, trained()))
	var got model
	require.NoError(t, Load(path, meddler(func() { require.NoError(t, Save(path, &model{})) }), &got))
	assert.Equal(t, trained(), &got)
}

func modeOf(t *testing.T, path string) fs.FileMode {
	info, err := os.Lstat(path)
	require.NoError(t, err)
	return info.Mode()
}

func TestPermissionsFollowTheUmaskAndThenTheOldFile(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o027))
	path := tempPath(t)
	require.NoError(t, Save(path, trained()))
	assert.Equal(t, fs.FileMode(0o640), modeOf(t, path))
	require.NoError(t, os.Chmod(path, 0o604))
	require.NoError(t, Save(path, trained()))
	assert.Equal(t, fs.FileMode(0o604), modeOf(t, path))
}

func TestSaveWritesThroughALink(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.MkdirAll("disk/deep", 0o700))
	require.NoError(t, os.Symlink("disk/deep", "folder"))
	require.NoError(t, os.Symlink("../real", "folder/link"))
	for _, m := range []*model{{}, trained()} { // first the link dangles
		require.NoError(t, Save("folder/link", m))
		assert.Equal(t, saved(t, m), contents(t, "disk/real"))
		assert.Equal(t, fs.ModeSymlink, modeOf(t, "folder/link").Type())
	}
	require.NoError(t, os.Symlink("loop", "loop"))
	assert.ErrorIs(t, Save("loop", trained()), syscall.ELOOP)
}

func TestALinkToAFileThatOthersShareIsReplacedAndItsTargetStays(t *testing.T) {
	save := func(path string) error { return Save(path, tensor("w", []float32{1})) }
	export := func(path string) error { return Export(path, tensor("w", []float32{1}), ExportOptions{}) }
	plain, ours := contents(t, pretrained(t)), saved(t, trained())
	for name, c := range map[string]struct {
		write  func(string) error
		target string
		data   []byte
		mode   fs.FileMode
	}{
		"Export to a blob":               {export, "blobs/1f", plain, 0o644},
		"Export to a checkpoint":         {export, "runs/1", ours, 0o644},
		"Save to another's weights":      {save, "models/1", plain, 0o644},
		"Save to a cached checkpoint":    {save, "blobs/1f", ours, 0o644},
		"Save to a read-only checkpoint": {save, "annex/1", ours, 0o444},
	} {
		dir := t.TempDir()
		link, target := filepath.Join(dir, "model.safetensors"), filepath.Join(dir, c.target)
		require.NoError(t, os.Mkdir(filepath.Dir(target), 0o700))
		require.NoError(t, os.WriteFile(target, c.data, c.mode))
		require.NoError(t, os.Symlink(c.target, link))
		require.NoError(t, c.write(link), name)

		assert.Equal(t, c.data, contents(t, target), name)
		assert.True(t, modeOf(t, link).IsRegular(), name)
		w := []float32{0}
		require.NoError(t, Load(link, tensor("w", w)))
		assert.Equal(t, []float32{1}, w, name)
	}
}

func TestAPipeIsNeitherReplacedNorWaitedFor(t *testing.T) {
	path := tempPath(t)
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	assert.ErrorContains(t, Save(path, trained()), "not a regular file")
	assert.ErrorContains(t, Load(path, &model{}), "not a regular file")
	assert.Equal(t, fs.ModeNamedPipe, modeOf(t, path).Type())
}

func TestAFolderRemovedDuringASaveIsAnError(t *testing.T) {
	path := tempPath(t)
	err := replace(path, func(io.WriterAt) error { return os.RemoveAll(filepath.Dir(path)) })
	assert.ErrorIs(t, err, fs.ErrNotExist)
}
