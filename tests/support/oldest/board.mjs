// MicroPython's WebAssembly build as a board: its own REPL on stdin and stdout, and files that outlast a reset.
import { appendFileSync, readSync, writeSync } from "node:fs";
import { loadMicroPython } from "@micropython/micropython-webassembly-pyscript/micropython.mjs";

const FLASH = "/flash";
const CTRL_A = 1, CTRL_B = 2, CTRL_E = 5;
const BOOT = `
import sys
# This build freezes Python versions of os, binascii and others, which a board lacks.
sys.path.remove(".frozen")
import builtins, os, standin
os.chdir("${FLASH}")

class machine:
    hz = 160_000_000
    def freq(hz=None):
        machine.hz = hz or machine.hz
        return machine.hz
sys.modules["machine"] = machine

# This build can't ask whether input is waiting.
class select:
    POLLIN = 1
    class poll:
        register = lambda *_: None
        ipoll = lambda *_: ()
sys.modules["select"] = select

def _ran(name, seen=set()):
    if name not in seen:
        seen.add(name)
        standin.ran(name)
builtins._ran = _ran
del sys, builtins, os, _ran
`;

const input = Buffer.alloc(4096);
let inputAt = 0, inputEnd = 0, output = [];

function nextByte() {
  if (inputAt === inputEnd) {
    const bytes = Buffer.from(output);
    for (let sent = 0; sent < bytes.length; ) sent += writeSync(1, bytes, sent);
    output = [];
    [inputAt, inputEnd] = [0, readSync(0, input)];
    if (inputEnd === 0) process.exit();
  }
  return input[inputAt++];
}

function copyFolder(from, to, folder) {
  to.mkdir(folder);
  for (const name of from?.readdir(folder) ?? []) {
    const path = `${folder}/${name}`;
    if (name === "." || name === "..") continue;
    if (from.isDir(from.stat(path).mode)) copyFolder(from, to, path);
    else to.writeFile(path, from.readFile(path));
  }
}

async function boot(files, raw) {
  const print = (bytes) => output.push(...bytes);
  const python = await loadMicroPython({ stdin: nextByte, stdout: print, stderr: print, linebuffer: false });
  copyFolder(files, python.FS, FLASH);
  python.registerJsModule("standin", { ran: (name) => appendFileSync("ran", `${name}\n`) });
  python.runPython(BOOT);
  const before = output.length;
  python.replInit();
  if (raw) {
    output.length = before;
    python.replProcessChar(CTRL_A);
  }
  return python;
}

let python = await boot(null, false), raw = false;
for (;;) {
  const byte = nextByte();
  if (byte === CTRL_A || byte === CTRL_B) raw = byte === CTRL_A;
  if (raw && byte === CTRL_E) {
    // This port can't read a raw paste, so it is declined as the protocol allows.
    nextByte();
    nextByte();
    output.push(...Buffer.from("R\0"));
  } else if (python.replProcessChar(byte)) {
    output.push(...Buffer.from("MPY: soft reboot\r\n"));
    python = await boot(python.FS, raw);
  }
}
