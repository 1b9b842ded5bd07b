// Fills a key on the stack, in a function that makes Go move that stack.
package main

import "os"

//go:noinline
func descend(depth int) byte {
	var room [256]byte
	room[depth%256] = 1
	if depth == 0 {
		return 0
	}
	return descend(depth-1) + room[len(os.Args)]
}

//go:noinline
func fill(key []byte) {
	descend(1000)
	for i := range key {
		key[i] = byte(37*(i+1)*(i+3) + 1)
	}
}

var kept [32]byte

func main() {
	var key [32]byte
	fill(key[:])
	kept = key
}
