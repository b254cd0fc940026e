package replicas

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheLimitGrowsWithWhatIsMeasuredAndFallsWithTheMemory(t *testing.T) {
	var retired []int
	p := NewPlan(0, 4, func(replica int) { retired = append(retired, replica) })
	for range 9 {
		p.Record(false, 0, 1<<20)
	}
	assert.Equal(t, 4, p.Limit(false, 0))
	for _, want := range []int{1, 1, 2, 3, 4, 4} {
		assert.Equal(t, want, p.Limit(true, 0))
		p.Record(true, 0, 16<<20)
	}
	p.Record(true, 0, 30<<20)
	assert.Equal(t, 2, p.Limit(true, 0))
	assert.Equal(t, []int{3, 2}, retired)
}

func TestReplicasShareTheCores(t *testing.T) {
	p := NewPlan(9, 8, nil)
	assert.Equal(t, 9, p.Limit(true, 0))
	assert.Equal(t, []int{8, 4, 3, 1}, []int{p.Workers(1), p.Workers(2), p.Workers(3), p.Workers(9)})
}

func TestSizeCountsTheElementsOfAnyBatch(t *testing.T) {
	type sample struct {
		tokens []int
		text   string
		shared *[]int
	}
	assert.Equal(t, 3+(5+2)+1, Size([]*sample{{tokens: make([]int, 5), text: "ab", shared: &[]int{1}}, nil, {text: "c"}}))
	cycle := []any{nil}
	cycle[0] = cycle
	assert.Less(t, Size(cycle), 1024)
}
