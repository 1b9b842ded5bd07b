// Go's crypto packages. See driver.h for what a driver does.
//
// They cannot wipe a key. So the careful mode zeroes the fields that it can reach, drops each object
// and collects the garbage, and the careless mode keeps the objects.
package main

import (
	"crypto"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"io"
	"math/big"
	"os"
	"runtime"
	"strings"

	"golang.org/x/crypto/argon2"
	"golang.org/x/crypto/chacha20poly1305"
	"golang.org/x/crypto/curve25519"
	"golang.org/x/crypto/hkdf"
)

var (
	message = []byte("The minutes of the meeting are in the blue safe.")
	salt    = []byte("a pinch of salt.")
	info    = []byte("minutes")
	nonce   = []byte("used once...")
	peer    = must(hex.DecodeString("de9edb7d7b7dc1b4d35b61c2ece435373f8343c85b78674dadfc7e146f882b4f"))

	isCareful bool
	// The library's objects, and the driver's own buffers.
	objects []any
	buffers [][]byte
)

// The witness reads the registers of the first thread only.
func init() { runtime.LockOSThread() }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func keep[T any](object T) T {
	objects = append(objects, object)
	return object
}

func own(buffer []byte) []byte {
	buffers = append(buffers, buffer)
	return buffer
}

func wipe[T byte | big.Word](slice []T) {
	for at := range slice {
		slice[at] = 0
	}
}

func readInput() []byte {
	buffer := own(make([]byte, 4096))
	size, _ := io.ReadFull(os.Stdin, buffer)
	return buffer[:size]
}

func readHex() []byte {
	key := own(make([]byte, 32))
	must(hex.Decode(key, readInput()[:64]))
	return key
}

func sealWithAES(key []byte) []byte {
	return keep(must(cipher.NewGCM(keep(must(aes.NewCipher(key)))))).Seal(nil, nonce, message, nil)
}

func sealWithChaCha(key []byte) []byte {
	return keep(must(chacha20poly1305.New(key))).Seal(nil, nonce, message, nil)
}

func sign(digest []byte, hash crypto.Hash) []byte {
	block, _ := pem.Decode(readInput())
	key := keep(must(x509.ParsePKCS8PrivateKey(own(block.Bytes))))
	signature := must(key.(crypto.Signer).Sign(rand.Reader, digest, hash))
	if isCareful {
		switch key := key.(type) {
		case ed25519.PrivateKey:
			wipe(key)
		case *ecdsa.PrivateKey:
			wipe(key.D.Bits())
		case *rsa.PrivateKey:
			more := key.Precomputed
			for _, number := range append(key.Primes, key.D, more.Dp, more.Dq, more.Qinv) {
				wipe(number.Bits())
			}
		}
	}
	return signature
}

func run(operation string) []byte {
	switch operation {
	case "aes-gcm":
		return sealWithAES(readHex())
	case "chacha20-poly1305":
		return sealWithChaCha(readInput())
	case "hmac":
		mac := keep(hmac.New(sha256.New, readInput()))
		must(mac.Write(message))
		return mac.Sum(nil)
	case "hkdf":
		key := own(make([]byte, 32))
		must(io.ReadFull(hkdf.New(sha256.New, readHex(), salt, info), key))
		return sealWithChaCha(key)
	case "argon2":
		return sealWithAES(own(argon2.IDKey(readInput(), salt, 1, 64, 1, 32)))
	case "x25519":
		return sealWithAES(own(must(curve25519.X25519(readHex(), peer))))
	case "ed25519":
		return sign(message, 0)
	case "ecdsa", "rsa":
		digest := sha256.Sum256(message)
		return sign(digest[:], crypto.SHA256)
	}
	panic("there is no operation named " + operation)
}

func main() {
	if os.Args[1] == "version" {
		fmt.Println(strings.TrimPrefix(runtime.Version(), "go") + ", with x/crypto 0.24")
		return
	}
	isCareful = os.Args[2] == "careful"
	result := run(os.Args[1])
	for _, buffer := range buffers {
		wipe(buffer)
	}
	if isCareful {
		objects = nil
		runtime.GC()
	}
	fmt.Printf("%x\n", result)
}
