package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestACountTakesOnlyNumbersInItsRange(t *testing.T) {
	n := 3
	c := count{&n, 8}
	for _, text := range []string{"0", "-1", "9", "1.5", "two", "", "99999999999999999999"} {
		assert.ErrorContains(t, c.Set(text), "from 1 to 8", text)
	}
	assert.Equal(t, "3", c.String())
	require.NoError(t, c.Set("8"))
	assert.Equal(t, 8, n)
}
