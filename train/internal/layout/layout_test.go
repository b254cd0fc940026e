package layout

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestShardsMustCoverEachSetOfDataOnce(t *testing.T) {
	a, b, stream := OfShuffled(100, 4, 1), OfShuffled(100, 4, 2), OfLength(-1)
	for name, c := range map[string]struct {
		loaders []Layout
		fine    bool
	}{
		"thirds":               {[]Layout{a.Shard(2, 3), a.Shard(0, 3), a.Shard(1, 3)}, true},
		"a half, two quarters": {[]Layout{a.Shard(0, 2), a.Shard(1, 2).Shard(0, 2), a.Shard(3, 4)}, true},
		"two sets":             {[]Layout{a.Shard(0, 2), b.Shard(0, 2), a.Shard(1, 2), b.Shard(1, 2)}, true},
		"no shards":            {[]Layout{a, a}, true},
		"the rest is unknown":  {[]Layout{a.Shard(0, 2), stream}, true},
		"a stream of the same": {[]Layout{a.Shard(0, 2), stream.Shard(1, 2)}, true},
		"a seed for each rank": {[]Layout{a.Shard(0, 2), b.Shard(1, 2)}, false},
		"two batch sizes":      {[]Layout{a.Shard(0, 2), OfShuffled(100, 5, 1).Shard(1, 2)}, false},
		"an overlap":           {[]Layout{a.Shard(0, 2), a.Shard(1, 4), a.Shard(2, 4)}, false},
		"a gap":                {[]Layout{stream.Shard(0, 3), stream.Shard(1, 3)}, false},
	} {
		loaders := []*Layout{nil}
		for i := range c.loaders {
			loaders = append(loaders, &c.loaders[i])
		}
		assert.Equal(t, c.fine, CheckShards(loaders) == nil, name)
	}
}

func TestAStrideThatOverflowsIsUnknown(t *testing.T) {
	assert.Equal(t, OfLength(1), OfSlice(10).Shard(1, 2).Shard(0, math.MaxInt))
}
