format: 1
tool: run_command
needs: [process]
files:
  notes.txt: "one\ntwo\n"
  src/main.rs: "fn main() {}\n"
cases:
  shell: [{args: {command: "echo one two | tr a-z A-Z"}}]
  program: [{args: {command: printf, args: ["%s|", "a b", "$HOME", "*"]}}]
  script: [{files: {run: {executable: "#!/bin/sh\necho \"got $1\"\n"}}, args: {command: ./run, args: [it]}}]
  silent: [{args: {command: "true"}}]
  exit-code: [{args: {command: "echo failing; exit 3"}}]
  signal: [{args: {command: "kill -TERM $$"}}]
  both-streams-in-order: [{args: {command: "echo out; echo err >&2; echo out again"}}]
  input: [{args: {command: sort, stdin: "b\nc\na\n"}}]
  no-input: [{args: {command: cat}}]
  folder: [{args: {command: "pwd; ls", cwd: src}}]
  colours-and-redraws: [{args: {command: "printf '\\033[31mred\\033[0m\\n10%%\\r100%%\\n'"}}]
  not-utf8: [{args: {command: "printf 'caf\\351\\n'"}}]
  writes: [{args: {command: "mkdir made && cp notes.txt made/copy.txt"}}]
  long-output-is-saved: [{args: {command: "seq 1 1000"}, settings: {max_output_chars: 1200}}]
  old-output-is-removed:
    - files:
        .toolbay/outputs/1.txt: old
        .toolbay/outputs/2.txt: old
        .toolbay/outputs/3.txt: old
        .toolbay/outputs/4.txt: old
        .toolbay/outputs/5.txt: old
        .toolbay/outputs/6.txt: old
        .toolbay/outputs/7.txt: old
        .toolbay/outputs/8.txt: old
        .toolbay/outputs/9.txt: old
        .toolbay/outputs/10.txt: old
        .toolbay/outputs/11.txt: old
        .toolbay/outputs/12.txt: old
        .toolbay/outputs/13.txt: old
        .toolbay/outputs/14.txt: old
        .toolbay/outputs/15.txt: old
        .toolbay/outputs/16.txt: old
        .toolbay/outputs/17.txt: old
        .toolbay/outputs/18.txt: old
        .toolbay/outputs/19.txt: old
        .toolbay/outputs/20.txt: old
      args: {command: "seq 1 1000"}
      settings: {max_output_chars: 1200}
  more-than-a-pipe-holds: [{args: {command: "seq 1 15000"}}]
  timeout: [{args: {command: sleep, args: ["60"], timeout_ms: 4000}, fails: timeout}]
  no-such-program: [{args: {command: no-such-program, args: [x]}, fails: not_found}]
  missing-folder: [{args: {command: ls, cwd: scr}, fails: not_found}]
  folder-is-a-file: [{args: {command: ls, cwd: notes.txt}, fails: not_a_directory}]
  folder-links-out: [{files: {out: {link: ../outside}}, args: {command: ls, cwd: out}, fails: outside_root}]
  empty: [{args: {command: " "}, fails: invalid_arguments}]
  reports-a-change-to-a-seen-file:
    - {tool: read_file, args: {path: notes.txt}}
    - {args: {command: "echo three >> notes.txt"}}
    - {args: {command: "true"}}
  reports-a-removal:
    - {tool: read_file, args: {path: notes.txt}}
    - {args: {command: "rm notes.txt"}}
  cat-counts-as-reading:
    - {args: {command: "cat notes.txt"}}
    - {tool: write_file, args: {path: notes.txt, content: "1\n"}}
