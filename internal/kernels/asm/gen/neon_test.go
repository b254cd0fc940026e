package main

import (
	"encoding/binary"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/arch/arm64/arm64asm"
)

func TestEveryNEONWordIsTheInstructionInItsComment(t *testing.T) {
	p, err := newProgram(definitions(), definition.record)
	require.NoError(t, err)
	rows, err := newRowProgram(rowDefinitions())
	require.NoError(t, err)
	text, err := p.neonFile()
	require.NoError(t, err)
	rowText, err := rows.neonFile()
	require.NoError(t, err)
	text = append(text, rowText...)
	words := regexp.MustCompile(`WORD \$0x(\w+) // (.*)`).FindAllStringSubmatch(string(text), -1)
	require.NotEmpty(t, words)
	for _, w := range words {
		word, err := strconv.ParseUint(w[1], 16, 32)
		require.NoError(t, err)
		inst, err := arm64asm.Decode(binary.LittleEndian.AppendUint32(nil, uint32(word)))
		require.NoError(t, err, w[0])
		require.Equal(t, w[2], arm64asm.GNUSyntax(inst))
	}
}
