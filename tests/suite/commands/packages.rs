//! Each toolchain installs a package from the user's mirror, and builds and tests a small project.
//! The user's settings hold a token, which neither a command nor the mirror may see.
//!
//! These tests and `ubuntu` are the source of the table in `docs/toolchains.md`.

use std::fs;
use std::path::{Path, PathBuf};

use toolbay_runtime::Grant;
use toolbay_sandbox::Mode;

use crate::commands::registry::{HOST, Registry};
use crate::commands::stage::{
    SECRET, Stage, again, fails, granting, passes, prepare, role, sh, works,
};
use crate::commands::ubuntu;
use crate::support::{Project, json};

/// Makes four tests of a function. [`Mode::Auto`] stands for stock Ubuntu 24.04.
macro_rules! in_each_sandbox {
    ($($test:ident needs $needs:ident),+ $(,)?) => {$(
        mod $test {
            in_each_sandbox!(@one $test, bubblewrap, Bubblewrap, false, $needs);
            in_each_sandbox!(@one $test, bubblewrap_as_user, Bubblewrap, true, $needs);
            in_each_sandbox!(@one $test, landlock_as_user, Landlock, true, $needs);
            in_each_sandbox!(@one $test, ubuntu_as_user, Auto, true, $needs);
        }
    )+};
    (@one $test:ident, $name:ident, $mode:ident, $ordinary:literal, $needs:ident) => {
        #[test]
        fn $name() {
            use $crate::commands::stage::{Needs, enter};
            let test = |stage: &super::Stage| super::beside_a_registry(stage, super::$test);
            enter(super::Mode::$mode, $ordinary, Needs::$needs, test);
        }
    };
}

in_each_sandbox! {
    cargo needs Cargo,
    npm needs Nothing,
    pnpm needs Pnpm,
    pip needs Nothing,
    uv needs Uv,
    go needs Nothing,
    maven needs Nothing,
    cmake_and_make needs Nothing,
    headless_browser needs Nothing,
    sockets_and_terminals needs Nothing,
}

/// The folder that the registry serves.
fn served(stage: &Stage) -> PathBuf {
    stage.home.join("served")
}

fn beside_a_registry(stage: &Stage, test: fn(&Stage)) {
    if role().is_some() {
        return test(stage);
    }
    fs::create_dir(served(stage)).unwrap();
    let registry = Registry::serve(served(stage));
    let mut child = again("beside a registry", &[]);
    child.env("http_proxy", &registry.address).env("https_proxy", &registry.address);
    if stage.mode == Mode::Auto {
        ubuntu::imitate(stage, &mut child);
    }
    passes(&mut child);
    for head in registry.requests() {
        assert!(head.contains(HOST), "{head}");
        assert!(!head.contains(SECRET) && !head.to_lowercase().contains("authorization"), "{head}");
    }
}

/// A project of a user with this file of settings. Landlock has no proxy, and so gets the network.
fn with_settings(stage: &Stage, name: &str, text: &str) -> Project {
    assert!(text.contains(SECRET));
    let file = stage.home.join(name);
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(&file, text).unwrap();
    let project = stage.project_with(|options| options.allow_hosts.push(HOST.into()));
    let network = stage.mode != Mode::Bubblewrap;
    let project = granting(project, Grant::read_write().with_network(network));
    let search = format!("env; cat {file:?}; grep -Rsh -e {HOST} -e {SECRET} ~ $CARGO_HOME");
    let found = sh(&project, &search).text;
    assert!(found.contains(HOST) && !found.contains(SECRET), "{found}");
    project
}

#[track_caller]
fn prints(project: &Project, line: &str, expected: &str) {
    let output = works(project, line);
    assert!(output.contains(expected), "{line}: {output}");
}

fn cargo(stage: &Stage) {
    let scene = r#"mkdir -p dep-1.0.0/src 3/d; echo 'pub const A: u8 = 42;' >dep-1.0.0/src/lib.rs
                   printf '[package]\nname = "dep"\nversion = "1.0.0"\n' >dep-1.0.0/Cargo.toml
                   tar czf dep.crate dep-1.0.0; sha256sum <dep.crate | cut -d' ' -f1"#;
    let sum = prepare(&served(stage), scene);
    let entry = json!({"name": "dep", "vers": "1.0.0", "deps": [], "features": {}, "cksum": sum});
    fs::write(served(stage).join("3/d/dep"), entry.to_string()).unwrap();
    let downloads = json!({"dl": format!("http://{HOST}/{{crate}}.crate")});
    fs::write(served(stage).join("config.json"), downloads.to_string()).unwrap();
    let config = format!(
        "source.crates-io.replace-with = 'own'\n\
         [registries.own]\nindex = 'sparse+http://{HOST}/'\ntoken = '{SECRET}'\n"
    );
    let manifest = "[package]\nname = 'a'\nedition = '2021'\n[dependencies]\ndep = '1'\n";
    let project = with_settings(stage, ".cargo/config.toml", &config)
        .file("Cargo.toml", manifest)
        .file("src/lib.rs", "#[test]\nfn a() { assert_eq!(dep::A, 42); }\n");
    prints(&project, "cargo test --lib", "1 passed");
}

fn node_project(stage: &Stage) -> Project {
    let scene = r#"mkdir package; echo '{"name": "dep", "version": "1.0.0"}' >package/package.json
                   echo 'exports.a = 42' >package/index.js; tar czf dep.tgz package
                   sha1sum <dep.tgz | cut -d' ' -f1"#;
    let sum = prepare(&served(stage), scene);
    let dist = json!({"tarball": format!("http://{HOST}/dep.tgz"), "shasum": sum});
    let versions = json!({"1.0.0": {"name": "dep", "version": "1.0.0", "dist": dist}});
    let listing = json!({"name": "dep", "dist-tags": {"latest": "1.0.0"}, "versions": versions});
    fs::write(served(stage).join("dep"), listing.to_string()).unwrap();
    let npmrc = format!("registry=http://{HOST}/\n//{HOST}/:_authToken={SECRET}\n");
    let test = r#"node -p '"got " + require("dep").a'"#;
    let manifest = json!({"dependencies": {"dep": "1"}, "scripts": {"test": test}});
    with_settings(stage, ".npmrc", &npmrc).file("package.json", manifest.to_string())
}

fn npm(stage: &Stage) {
    prints(&node_project(stage), "npm install --no-audit && npm test", "got 42");
}

fn pnpm(stage: &Stage) {
    let project = node_project(stage);
    prints(&project, "pnpm install && pnpm test", "got 42");
    assert_eq!(
        prepare(project.root(), "ls -A | xargs"),
        "node_modules package.json pnpm-lock.yaml"
    );
}

/// Publishes the wheel `dep`, and returns a test that needs it.
fn publish_wheel(stage: &Stage) -> &'static str {
    let scene = r"mkdir -p simple/dep dep-1.0.dist-info; echo 'A = 42' >dep.py; cd dep-1.0.dist-info
        printf 'Metadata-Version: 2.1\nName: dep\nVersion: 1.0\n' >METADATA; touch RECORD
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >WHEEL; cd ..
        wheel=dep-1.0-py3-none-any.whl; python3 -m zipfile -c $wheel dep.py dep-1.0.dist-info
        echo '<!DOCTYPE html><a href='/$wheel'>'$wheel'</a>' >simple/dep/index.html";
    prepare(&served(stage), scene);
    "import dep, unittest\nclass A(unittest.TestCase):\n    def test(self): assert dep.A == 42\n"
}

fn pip(stage: &Stage) {
    let settings = format!(
        "[global]\nindex-url = http://me:{SECRET}@{HOST}/simple\ntrusted-host =\n  {HOST}\n"
    );
    let project = with_settings(stage, ".config/pip/pip.conf", &settings);
    project.write("test_a.py", publish_wheel(stage));
    let line = "python3 -m venv .venv && .venv/bin/pip install dep && .venv/bin/python -m unittest";
    prints(&project, line, "Ran 1 test");
}

fn uv(stage: &Stage) {
    let settings = format!("[[index]]\nurl = 'http://me:{SECRET}@{HOST}/simple'\ndefault = true\n");
    let manifest =
        "[project]\nname = 'a'\nversion = '1'\nrequires-python = '>=3.8'\ndependencies = ['dep']\n";
    let project = with_settings(stage, ".config/uv/uv.toml", &settings)
        .file("pyproject.toml", manifest)
        .file("test_a.py", publish_wheel(stage));
    let output = works(&project, "uv run python -m unittest");
    assert!(output.contains("Ran 1 test") && !output.contains("warning"), "{output}");
}

fn go(stage: &Stage) {
    let scene = r#"m=example.test/dep; mkdir -p $m/@v $m@v1.0.0; echo v1.0.0 >$m/@v/list
        echo '{"Version": "v1.0.0"}' >$m/@v/v1.0.0.info
        echo "module $m" | tee $m/@v/v1.0.0.mod >$m@v1.0.0/go.mod
        echo 'package dep; const A = 42' >$m@v1.0.0/dep.go
        python3 -c 'import sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w") as z: [z.write(f) for f in sys.argv[2:]]' \
            $m/@v/v1.0.0.zip $m@v1.0.0/*"#;
    prepare(&served(stage), scene);
    let settings = format!("GOPROXY=http://me:{SECRET}@{HOST}\nGOSUMDB=off\n");
    let test = r#"package a; import ("testing"; "example.test/dep")
                  func TestA(t *testing.T) { if dep.A != 42 { t.Fail() } }"#;
    let project = with_settings(stage, ".config/go/env", &settings)
        .file("go.mod", "module a\ngo 1.19\nrequire example.test/dep v1.0.0\n")
        .file("a_test.go", test);
    prints(&project, "go mod download example.test/dep && go test -v -vet=off", "PASS: TestA");
}

fn maven(stage: &Stage) {
    let repository = Path::new("/usr/share/maven-repo");
    std::os::unix::fs::symlink(repository, served(stage).join("maven")).unwrap();
    let plugins = ["resources", "compiler", "surefire"].map(|name| {
        let name = format!("maven-{name}-plugin");
        let jar = prepare(repository, &format!("ls org/apache/maven/plugins/{name}/*/*.jar"));
        let version = jar.rsplit('/').nth(1).unwrap();
        format!("<plugin><artifactId>{name}</artifactId><version>{version}</version></plugin>")
    });
    let pom = format!(
        "<project><modelVersion>4.0.0</modelVersion>
         <groupId>a</groupId><artifactId>a</artifactId><version>1</version>
         <dependencies><dependency>
         <groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version>
         </dependency></dependencies><build><plugins>{}</plugins></build></project>",
        plugins.concat()
    );
    let settings = format!(
        "<settings><servers><server>
         <id>own</id><username>me</username><password>{SECRET}</password>
         </server></servers><mirrors><mirror>
         <id>own</id><mirrorOf>*</mirrorOf><url>http://{HOST}/maven</url>
         </mirror></mirrors></settings>"
    );
    let test = r#"public class ATest { @org.junit.Test public void a() throws Exception {
                  java.io.File.createTempFile("test", null); } }"#;
    let project = with_settings(stage, ".m2/settings.xml", &settings)
        .file("pom.xml", pom)
        .file("src/test/java/ATest.java", test);
    // Debian's repository has no checksums, and Maven warns of each at length.
    let line = "set -o pipefail; MAVEN_OPTS=-XX:TieredStopAtLevel=1 mvn -B -Dmaven.compiler.source=11 \
                -Dmaven.compiler.target=11 test | tail -n 40";
    prints(&project, line, "Tests run: 1, Failures: 0, Errors: 0");
    assert!(!stage.home.join(".m2/repository").exists());
}

fn cmake_and_make(stage: &Stage) {
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(a C)\nadd_executable(a a.c)\n\
                 enable_testing()\nadd_test(NAME a COMMAND a)\n";
    let project = stage.project().file("CMakeLists.txt", lists).file("a.c", "int main() {}\n");
    let line = "cmake -B build && make -C build -j2 && ctest --test-dir build";
    prints(&project, line, "100% tests passed");
}

fn headless_browser(stage: &Stage) {
    let page = "<p id=a></p><script>a.textContent = 'got ' + 6 * 7</script>";
    let project = stage.project().file("index.html", page);
    // Left to itself, it asks for its maker's hosts.
    let browser = "chromium --headless --no-sandbox --disable-gpu --dump-dom --no-proxy-server \
                   --disable-background-networking --disable-component-update";
    let serve = "import http.server as h, subprocess, sys, threading
server = h.ThreadingHTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
subprocess.run([*sys.argv[1:], f'http://127.0.0.1:{server.server_port}/'], check=True)";
    project.write("serve.py", serve);
    match stage.mode {
        Mode::Bubblewrap => prints(&project, &format!("python3 serve.py {browser}"), "got 42"),
        _ if has_unix_sockets(stage) => {
            prints(&project, &format!("{browser} index.html"), "got 42")
        }
        _ => drop(fails(&project, &format!("{browser} index.html"), NO_UNIX_SOCKETS)),
    }
}

const NO_UNIX_SOCKETS: &str = "under Landlock before Linux 7.1";

fn has_unix_sockets(stage: &Stage) -> bool {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let version = release.split(['.', '-']).map_while(|number| number.parse::<u32>().ok());
    stage.mode == Mode::Bubblewrap || stage.mode == Mode::Landlock && version.ge([7, 1])
}

fn sockets_and_terminals(stage: &Stage) {
    let project = stage.project();
    let python =
        |code: &str| format!("python3 -c 'import multiprocessing as m, pty, socket; {code}'");
    let check = |line: &str, is_given: bool, advice: &str| match is_given {
        true => works(&project, line),
        false => fails(&project, line, advice),
    };
    let pool = python(r#"m.get_context("forkserver").Pool(1).map(abs, [1])"#);
    check(&pool, has_unix_sockets(stage), NO_UNIX_SOCKETS);
    let is_bubblewrap = stage.mode == Mode::Bubblewrap;
    let server = python(r#"socket.create_server(("127.0.0.1", 0))"#);
    check(&server, is_bubblewrap, "`toolbay doctor` says how to get bubblewrap");
    check(&python("pty.openpty()"), is_bubblewrap, "`tty: true`");
    // A crashed browser can leave processes, which become a job.
    fails(&project, "sleep 30 & echo EAFNOSUPPORT; false", NO_UNIX_SOCKETS);
    let on_a_terminal = project
        .call("run_command", json!({"command": "test -t 0 && echo a > /dev/stderr", "tty": true}));
    assert_eq!(on_a_terminal.data["exit_code"], 0, "{}", on_a_terminal.text);
    works(&granting(project, Grant::read_write().with_network(true)), &server);
}
