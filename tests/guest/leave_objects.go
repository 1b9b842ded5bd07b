// Puts the secret in three objects. It keeps the first, drops the second, and wipes the third.
package main

import (
	"os"
	"runtime"
)

var secret [16]byte
var kept, last []byte

//go:noinline
func keep() {
	kept = make([]byte, 100)
	copy(kept, secret[:])
}

//go:noinline
func drop() {
	last = make([]byte, 100)
	copy(last, secret[:])
	last = nil
}

//go:noinline
func wipe() {
	last = make([]byte, 700)
	copy(last, secret[:])
	for i := range last {
		last[i] = 0
	}
	last = nil
}

func main() {
	os.Stdin.Read(secret[:])
	keep()
	wipe()
	drop()
	runtime.GC()
}
