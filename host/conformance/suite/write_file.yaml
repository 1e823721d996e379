format: 1
tool: write_file
files:
  old.txt: "one\ntwo\n"
  src/main.rs: "fn main() {}\n"
cases:
  new: [{args: {path: new.txt, content: "hello\nworld\n"}}]
  new-folders: [{args: {path: a/b/c.txt, content: "deep\n"}}]
  empty: [{args: {path: empty, content: ""}}]
  crlf: [{args: {path: dos.txt, content: "a\r\nb\r\n"}}]
  unicode: [{args: {path: "目录/😀.txt", content: "grüße 😀\n"}}]
  absolute-inside: [{args: {path: $ROOT/src/lib.rs, content: "pub fn f() {}\n"}}]
  overwrite: [{args: {path: old.txt, content: "1\n", overwrite: true}}]
  overwrite-the-same: [{args: {path: old.txt, content: "one\ntwo\n", overwrite: true}}]
  overwrite-keeps-mode:
    - {files: {run: {executable: "exit 0\n"}}, args: {path: run, content: "exit 1\n", overwrite: true}}
  overwrite-keeps-utf16:
    - {files: {a: {utf16: "\uFEFFold\n"}}, args: {path: a, content: "new\n", overwrite: true}}
  folder-instructions:
    - {files: {src/AGENTS.md: "Use tabs.\n"}, args: {path: src/lib.rs, content: "// lib\n"}}
  through-a-linked-folder: [{files: {code: {link: src}}, args: {path: code/new.rs, content: "x\n"}}]
  not-read: [{args: {path: old.txt, content: "1\n"}, fails: not_read}]
  create-only:
    - {args: {path: old.txt, content: "1\n", overwrite: true}, settings: {create_only: true}, fails: exists}
  too-large: [{args: {path: a, content: "12345"}, settings: {max_write_chars: 4}, fails: too_large}]
  folder: [{args: {path: src, content: x}, fails: is_a_directory}]
  under-a-file: [{args: {path: old.txt/a, content: x}, fails: not_a_directory}]
  pipe: [{files: {pipe: {pipe: {}}}, args: {path: pipe, content: x, overwrite: true}, fails: special_file}]
  link: [{files: {a: {link: old.txt}}, args: {path: a, content: x, overwrite: true}, fails: is_link}]
  link-dangling: [{files: {a: {link: gone}}, args: {path: a, content: x}, fails: is_link}]
  link-out-to-a-folder:
    - {files: {a: {link: ../outside}}, args: {path: a/planted, content: x}, fails: outside_root}
  parent: [{args: {path: ../outside/planted, content: x}, fails: outside_root}]
  control-character: [{args: {path: "a\nb", content: x}, fails: invalid_path}]
  no-content: [{args: {path: a}, fails: invalid_arguments}]
  bad-setting: [{args: {path: a, content: x}, settings: {max_write_chars: many}, fails: invalid_settings}]
