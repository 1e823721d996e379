format: 1
tool: write_file
files:
  a.txt: "one\ntwo\nthree\nfour\n"
cases:
  read-then-write:
    - {tool: read_file, args: {path: a.txt}}
    - {args: {path: a.txt, content: "one\n2\n"}}
  # It follows the case above, whose session it must not inherit.
  read-then-write-is-forgotten:
    - {files: {a.txt: "one\n2\n"}, args: {path: a.txt, content: x}, fails: not_read}
  write-twice:
    - {args: {path: b.txt, content: "1\n"}}
    - {args: {path: b.txt, content: "2\n"}}
  partly-read:
    - {tool: read_file, args: {path: a.txt, limit: 2}}
    - {args: {path: a.txt, content: x, overwrite: true}, fails: partly_read}
  parts-join:
    - {tool: read_file, args: {path: a.txt, offset: 3}}
    - {tool: read_file, args: {path: a.txt, limit: 2}}
    - {args: {path: a.txt, content: "all\n"}}
  parts-with-a-gap:
    - {tool: read_file, args: {path: a.txt, offset: 4}}
    - {tool: read_file, args: {path: a.txt, limit: 1}}
    - {args: {path: a.txt, content: x}, fails: partly_read}
  parts-of-two-versions:
    - {tool: read_file, args: {path: a.txt, limit: 2}}
    - {files: {a.txt: "ONE\ntwo\nthree\nfour\n"}, tool: read_file, args: {path: a.txt, offset: 3}}
    - {args: {path: a.txt, content: x}, fails: partly_read}
  stale-at-the-same-size-and-time:
    - {tool: read_file, args: {path: a.txt}}
    - {files: {a.txt: "one\nTWO\nthree\nfour\n"}, args: {path: a.txt, content: x}, fails: stale}
  touched-is-not-stale:
    - {tool: read_file, args: {path: a.txt}}
    - {files: {a.txt: {later: ["one\ntwo\nthree\nfour\n", 60]}}, args: {path: a.txt, content: "x\n"}}
  removed-meanwhile:
    - {tool: read_file, args: {path: a.txt}}
    - {files: {a.txt: null}, args: {path: a.txt, content: "back\n"}}
  read-through-a-link:
    - {files: {b: {link: a.txt}}, tool: read_file, args: {path: b}}
    - {args: {path: a.txt, content: "x\n"}}
  edit-keeps-it-known:
    - {tool: read_file, args: {path: a.txt}}
    - {tool: edit_file, args: {path: a.txt, old_string: two, new_string: "2"}}
    - {args: {path: a.txt, content: "x\n"}}
  edit-beside-another-change:
    - {tool: read_file, args: {path: a.txt}}
    - {files: {a.txt: "one\ntwo\nthree\nFOUR\n"}, tool: edit_file, args: {path: a.txt, old_string: one, new_string: "1"}}
  edit-of-what-has-changed:
    - {tool: read_file, args: {path: a.txt}}
    - files: {a.txt: "one\ntwo\nthree\nFOUR\n"}
      tool: edit_file
      args: {path: a.txt, old_string: four, new_string: "4"}
      fails: stale
  instructions-come-once:
    - {files: {src/AGENTS.md: "Use tabs.\n"}, args: {path: src/a.rs, content: "a\n"}}
    - {args: {path: src/b.rs, content: "b\n"}}
