package main

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/arch/arm64/arm64asm"
)

func TestEachEncodedInstructionDisassemblesToItsComment(t *testing.T) {
	checked := 0
	for line := range strings.Lines(assemblyFile(architectures["arm64"][0])) {
		var word uint32
		if _, err := fmt.Sscanf(line, "\tWORD $0x%x", &word); err != nil {
			continue
		}
		inst, err := arm64asm.Decode(binary.LittleEndian.AppendUint32(nil, word))
		require.NoError(t, err, line)
		require.Equal(t, fmt.Sprintf("\tWORD $0x%08x // %s\n", word, arm64asm.GNUSyntax(inst)), line)
		checked++
	}
	require.NotZero(t, checked)
}
