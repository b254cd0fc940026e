//go:build purego || !(amd64 || arm64)

package rowmath

func (c *call) execute(routine int) { c.executeGeneric(routine) }
