const secret = Buffer.alloc(16);
const copies = [Buffer.alloc(16), Buffer.alloc(16)];

function interpreted(from, to) {
  for (let at = 0; at < 16; at++) to[at] = from[at];
}

function compiled(from, to) {
  for (let at = 0; at < 16; at++) to[at] = from[at];
}

// This makes V8 compile the function, before there is a secret to copy.
for (let round = 0; round < 3000; round++) compiled(secret, copies[1]);

require("fs").readSync(0, secret);
interpreted(secret, copies[0]);
compiled(secret, copies[1]);
globalThis.copies = copies;
