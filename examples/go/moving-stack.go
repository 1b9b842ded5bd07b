// Go moves a stack that has to grow, and the old one keeps all that was on it. For a value on the
// stack there is no cure, so the mended version keeps the secret outside the runtime's memory.
package main

import (
	"os"
	"syscall"
)

const secretSize = 16

//go:noinline
func deepCall(depth int) int {
	var frame [256]byte
	if depth == 0 {
		return 0
	}
	frame[depth%len(frame)] = 1
	return deepCall(depth-1) + int(frame[0])
}

//go:noinline
func useAndWipe(key []byte) {
	if size, _ := syscall.Read(0, key); size != secretSize { // leaks
		os.Exit(1)
	}
	deepCall(1000)
	for i := range key {
		key[i] = 0
	}
}

func main() {
	var onStack [secretSize]byte
	key := onStack[:]
	if os.Args[1] == "mended" {
		key, _ = syscall.Mmap(-1, 0, secretSize, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	}
	useAndWipe(key)
}
