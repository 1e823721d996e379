// Toolbay's ports on a folder: files, commands and a session. The WIT is their specification.
//
// Paths cannot leave the root, by `..` or by a link, as long as nothing else changes the folder
// during a call. Nothing more is enforced: there are no grants, protected files or locks, and a
// command runs unconfined.

import { Buffer, isUtf8 } from "node:buffer";
import { spawnSync } from "node:child_process";
import { createHash, randomUUID } from "node:crypto";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import process from "node:process";

const MAX_READ_BYTES = 16 << 20;
const CODES = {
  ENOENT: "not_found",
  ENOTDIR: "not_a_directory",
  EISDIR: "is_a_directory",
  ENOSPC: "no_space",
};

/** A refusal that the tool gets to see: jco hands it the `payload` of what is thrown. */
export function refusal(code, path, message = code.replaceAll("_", " ")) {
  return Object.assign(new Error(message), { payload: { code, message, path } });
}

/** Runs `action`, and turns the system's errors into the port's. */
function at(path, action) {
  try {
    return action();
  } catch (error) {
    throw error.syscall ? refusal(CODES[error.code] ?? "io", path, error.code) : error;
  }
}

/** A refusal as a value, for the results inside a list. */
function caught(tag, action) {
  try {
    return action();
  } catch (error) {
    if (!error.payload) throw error;
    return { tag, val: error.payload };
  }
}

const versionOf = (content) => createHash("sha256").update(content).digest("hex");

function kindOf(found) {
  if (found.isFile()) return "file";
  if (found.isDirectory()) return "directory";
  return found.isSymbolicLink() ? "link" : "other";
}

function readAt(fd, offset, length) {
  const bytes = Buffer.alloc(Math.max(0, Math.min(length, fs.fstatSync(fd).size - offset)));
  return bytes.subarray(0, bytes.length && fs.readSync(fd, bytes, 0, bytes.length, offset));
}

/** Replaces a file in one step, and keeps its mode. */
function save(target, content) {
  const staged = join(dirname(target), `.${randomUUID()}.tmp`);
  try {
    fs.writeFileSync(staged, content, { flag: "wx" });
    if (fs.existsSync(target)) fs.chmodSync(staged, fs.statSync(target).mode);
    fs.renameSync(staged, target);
  } finally {
    fs.rmSync(staged, { force: true });
  }
}

function spliced(content, { path, edits }) {
  let end = 0;
  const parts = edits.flatMap(({ offset, length, bytes }) => {
    if (offset < end || offset + length > content.length) throw refusal("invalid_request", path);
    const kept = content.subarray(end, Number(offset));
    end = Number(offset + length);
    return [kept, bytes];
  });
  return Buffer.concat([...parts, content.subarray(end)]);
}

/** The resource `file`. */
export class File {
  constructor(files, path) {
    const { real, found } = files.find(path, "file");
    Object.assign(this, { path, found, fd: at(path, () => fs.openSync(real)) });
  }

  metadata() {
    return this.found;
  }

  read(offset, length) {
    if (length > MAX_READ_BYTES) throw refusal("limit", this.path, "one read is at most 16 MiB");
    return at(this.path, () => readAt(this.fd, Number(offset), length));
  }

  version() {
    return versionOf(at(this.path, () => readAt(this.fd, 0, Infinity)));
  }

  [Symbol.dispose ?? Symbol.for("dispose")]() {
    fs.closeSync(this.fd);
  }
}

/** `fs-read` and `fs-write`. */
export class Files {
  constructor(root) {
    this.root = fs.realpathSync(root);
  }

  /** The real path, whose end need not exist. Every use of the disk starts here. */
  resolve(path, follow) {
    const todo = path ? path.split("/") : [];
    if (path.startsWith("/") || todo.includes("..")) throw refusal("outside_root", path);
    if (todo.includes("") || todo.includes(".") || path.includes("\0")) {
      throw refusal("invalid_path", path);
    }
    const real = [];
    for (let links = 0; todo.length > 0; ) {
      const name = todo.shift();
      const here = join(this.root, ...real, name);
      if (name === "..") {
        if (real.pop() === undefined) throw refusal("outside_root", path);
      } else if ((follow || todo.length > 0) && this.kindAt(here, path) === "link") {
        if (++links > 40) throw refusal("link_loop", path);
        let target = fs.readlinkSync(here);
        if (target.startsWith("/")) {
          if (!`${target}/`.startsWith(join(this.root, "/"))) throw refusal("outside_root", path);
          target = target.slice(this.root.length);
          real.length = 0;
        }
        todo.unshift(...target.split("/").filter((part) => part !== "" && part !== "."));
      } else {
        real.push(name);
      }
    }
    return real.join("/");
  }

  /** What has this absolute name, if anything has. */
  kindAt(absolute, path) {
    const looked = caught("err", () => kindOf(at(path, () => fs.lstatSync(absolute))));
    if (looked.val && looked.val.code !== "not_found") throw refusal(looked.val.code, path);
    return looked.val ? undefined : looked;
  }

  stat(path, follow) {
    const realPath = this.resolve(path, follow);
    const found = at(path, () => fs.lstatSync(join(this.root, realPath), { bigint: true }));
    return { kind: kindOf(found), size: found.size, modified: found.mtimeNs, realPath };
  }

  /** Where an entry of this kind is, and its metadata. Opening a pipe would block. */
  find(path, kind) {
    const found = this.stat(path, true);
    if (found.kind === kind) return { real: join(this.root, found.realPath), found };
    if (kind === "directory") throw refusal("not_a_directory", path);
    throw refusal(found.kind === "directory" ? "is_a_directory" : "special_file", path);
  }

  list(path) {
    return caught("err", () => {
      const { real } = this.find(path, "directory");
      const names = at(path, () => fs.readdirSync(real, "buffer"));
      const entries = names.filter((name) => isUtf8(name)).map((name) => {
        const found = at(path, () => fs.lstatSync(join(real, `${name}`), { bigint: true }));
        return { name: `${name}`, kind: kindOf(found), modified: found.mtimeNs };
      });
      return { tag: "ok", val: { entries, withheld: names.length - entries.length } };
    });
  }

  scan(path, maxBytes) {
    return caught("failed", () => {
      const { real, found } = this.find(path, "file");
      if (found.size > Math.min(maxBytes, MAX_READ_BYTES)) return { tag: "large", val: found.size };
      return { tag: "content", val: at(path, () => fs.readFileSync(real)) };
    });
  }

  /** The real path and the content of a file with this version, or else of a free name. */
  expect(path, version) {
    const realPath = this.resolve(path, false);
    const kind = this.kindAt(join(this.root, realPath), path);
    if (kind === "link") throw refusal("is_link", path);
    const content = kind && at(path, () => fs.readFileSync(this.find(path, "file").real));
    if ((content && versionOf(content)) !== version) throw refusal("conflict", path);
    return { realPath, content };
  }

  /** Checks one change, and returns the function that makes it. */
  plan({ tag, val: change }) {
    if (tag === "make-folder") {
      return this.step(this.resolve(change, true), (to) => fs.mkdirSync(to, { recursive: true }));
    }
    if (tag === "remove" && change.expected === undefined) {
      return this.step(this.resolve(change.path, false), fs.rmdirSync);
    }
    const { realPath, content } = this.expect(change.path, change.expected);
    if (tag === "remove") return this.step(realPath, fs.unlinkSync);
    if (tag === "rename") {
      const move = (to) => fs.renameSync(join(this.root, realPath), to);
      return this.step(this.expect(change.to).realPath, move, content);
    }
    const next = tag === "splice" ? spliced(content, change) : change.content;
    return this.step(realPath, (to) => save(to, next), next);
  }

  step(realPath, make, content) {
    if (realPath === "") throw refusal("is_a_directory", realPath);
    const target = join(this.root, realPath);
    return () =>
      at(realPath, () => {
        if (content) fs.mkdirSync(dirname(target), { recursive: true });
        const splitHardLink = !!content && fs.existsSync(target) && fs.statSync(target).nlink > 1;
        make(target);
        return { realPath, version: content && versionOf(content), splitHardLink };
      });
  }

  commit(changes) {
    const steps = changes.map((change) => this.plan(change));
    return { applied: steps.map((step) => step()), dryRun: false };
  }
}

/** `process.run`, with all of this user's authority. */
export function runCommand(files, command) {
  const { invocation: given, cwd, env, stdin, timeoutMs, headBytes, tailBytes } = command;
  const [program, ...args] = given.tag === "shell" ? ["sh", "-c", given.val] : given.val;
  const folder = files.find(cwd, "directory").real;
  // One file for both streams keeps their order.
  const log = join(tmpdir(), randomUUID());
  const fd = fs.openSync(log, "wx+", 0o600);
  fs.unlinkSync(log);
  try {
    const child = spawnSync(program, args, {
      cwd: folder,
      env: { PATH: process.env.PATH, ...Object.fromEntries(env) },
      input: stdin,
      stdio: ["pipe", fd, fd],
      timeout: Number(timeoutMs),
      killSignal: "SIGKILL",
      detached: true,
    });
    if (!child.pid) throw refusal(CODES[child.error.code] ?? "io", undefined, child.error.code);
    try {
      process.kill(-child.pid, "SIGKILL");
    } catch {
      // Nothing of its group is left.
    }
    let exit = { tag: child.signal ? "signal" : "code", val: child.signal ?? child.status };
    if (child.error?.code === "ETIMEDOUT") exit = { tag: "timed-out", val: timeoutMs };
    const head = readAt(fd, 0, headBytes);
    const start = Math.max(head.length, fs.fstatSync(fd).size - tailBytes);
    const killed = exit.tag === "timed-out" ? [basename(program)] : [];
    const omitted = BigInt(start - head.length);
    return { exit, head, omitted, tail: readAt(fd, start, tailBytes), killed, notes: [] };
  } finally {
    fs.closeSync(fd);
  }
}

/** What one conversation has seen. It is not bounded. */
export class Session {
  /** `{seen, copy}` by path, the oldest first. */
  records = new Map();
  states = new Map();

  mark(seen, copy) {
    let old = this.records.get(seen.path);
    if (old?.seen.version !== seen.version) old = undefined;
    const all = [...seen.spans, ...(old?.seen.unit === seen.unit ? old.seen.spans : [])];
    const spans = [];
    for (const span of all.sort((a, b) => Number(a.start - b.start))) {
      const last = spans.at(-1);
      if (last && span.start <= last.end) last.end = span.end > last.end ? span.end : last.end;
      else if (span.start < span.end) spans.push(span);
    }
    const kept = copy?.length <= 1 << 20 ? copy : old?.copy;
    this.records.delete(seen.path);
    this.records.set(seen.path, { seen: { ...seen, spans }, copy: kept });
  }
}
