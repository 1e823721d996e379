//! Real containers, of an image that each test imports into a podman store of its own.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use toolbay_models::testing::{Server, Wire};
use toolbay_remote::Container;

use super::*;

pub const IMAGE: &str = "localhost/project";
const PLANT: &str = "mkdir .vscode; echo {} > .vscode/tasks.json; sleep 600";

/// A program `podman` that keeps all its state in a scratch folder.
pub struct Podman(Project);

impl Drop for Podman {
    fn drop(&mut self) {
        let _ = self.command().args(["rm", "--all", "--force", "--time=0"]).output();
    }
}

impl Podman {
    pub fn new() -> Self {
        let podman = Self::empty();
        podman.import(IMAGE, true);
        podman
    }

    fn empty() -> Self {
        let (files, cache) = (Project::new(), cache_dir());
        let at = files.root().display();
        std::fs::create_dir_all(&cache).unwrap();
        // The containers share the tests' compiled tools.
        let config = format!(
            r#"[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
volumes = ["{}:/cache"]
env = ["PATH=/bin", "TOOLBAY_CACHE_DIR=/cache", "TOOLBAY_COMPILE_AHEAD=0"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
tmp_dir = "{at}/tmp"
[network]
network_config_dir = "{at}/networks"
"#,
            cache.display()
        );
        files.write("containers.conf", config);
        std::fs::create_dir(files.path("bin")).unwrap();
        let (podman, path) = (peer("podman"), std::env::var("PATH").unwrap());
        let lines = format!(
            "[ \"$1\" != pull ] || {{ echo 'no registry has it' >&2; exit 125; }}\n\
             export CONTAINERS_CONF={at}/containers.conf PATH='{path}:/usr/sbin'\n\
             exec {podman:?} --root {at}/store --runroot {at}/run --storage-driver vfs \"$@\""
        );
        write_program(&files.path("bin/podman"), &lines);
        Self(files)
    }

    /// Imports busybox, for a user who is not the test's, and perhaps the binary's libraries.
    fn import(&self, name: &str, with_libraries: bool) {
        let named = std::env::var_os("TOOLBAY_TEST_BUSYBOX").map(PathBuf::from);
        let assemble = r#"set -e; mkdir -p image/bin image/tmp; chmod 1777 image/tmp
            mkdir image/app; echo 'in the image' > image/app/file
            cp "$1" image/bin/busybox
            for name in $("$1" --list); do [ $name = busybox ] || echo "bin/$name"; done |
                (cd image && python3 -c 'import os, sys; [os.symlink("busybox", it.strip()) for it in sys.stdin]')
            for library in $(ldd "$1" $2 2>/dev/null | grep -o '/[^ ]* (' | tr -d '('); do
                cp --parents -L "$library" image
            done
            tar -C image -cf image.tar ."#;
        let mut shell = Command::new("sh");
        shell.args(["-c", assemble, "sh"]).arg(named.unwrap_or_else(|| peer("busybox")));
        succeeds(shell.args(with_libraries.then(binary)).current_dir(self.0.root()));
        let archive = self.0.path("image.tar");
        succeeds(
            self.command()
                .args(["import", "--change=USER 1234", "--change=ENV APP_MODE=test"])
                .arg(archive)
                .arg(name),
        );
    }

    fn command(&self) -> Command {
        Command::new(self.0.path("bin/podman"))
    }

    pub fn containers(&self) -> Vec<String> {
        let output = self.command().args(["ps", "--all", "--quiet"]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().lines().map(String::from).collect()
    }

    fn container(&self, project: &Project, root: &Path) -> Container {
        let container = Container::new(IMAGE, root).engine(self.0.path("bin/podman"));
        container.binary(binary()).home(project.outside().join("container home"))
    }

    /// `toolbay`, which finds this podman and no docker.
    pub fn toolbay(&self, project: &Project) -> Command {
        let mut command = project.command();
        command.env("PATH", self.0.path("bin")).env("TOOLBAY_LINUX_BINARY", binary());
        command
    }
}

#[tokio::test]
async fn coder_fixes_a_failing_test_with_approvals_a_job_and_undo() {
    let (podman, project) = (Podman::new(), broken_project());
    let workspace = Arc::new(podman.container(&project, project.root()).open().unwrap());
    coder_mends_it(&workspace).await;
    assert_eq!(project.text("calc.sh"), MENDED);

    let look = "readlink /bin/sh; cut -d: -f1 /proc/net/dev | tail -n +3";
    let [id] = &podman.containers()[..] else { panic!("there is one container") };
    let inside = succeeds(podman.command().args(["exec", id, "sh", "-c", look]));
    assert_eq!(inside.split_whitespace().take(2).collect::<Vec<_>>(), ["busybox", "lo"]);
    assert!(!inside.contains("eth"), "{inside}");
    workspace.close().await;
    assert_eq!(podman.containers(), [""; 0]);

    // The journal outlasts the container.
    let again = podman.container(&project, project.root()).open().unwrap();
    assert!(again.checkpoints().await.unwrap().len() >= 3);
    again.close().await;
}

#[tokio::test]
async fn its_files_belong_to_the_projects_owner_whatever_its_name() {
    let (podman, project) = (Podman::new(), Project::new());
    let root = project.path("a, \"b\": c");
    std::fs::create_dir(&root).unwrap();
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(&root, Some(4321), Some(4321)).unwrap();
        let open = std::os::unix::fs::PermissionsExt::from_mode(0o755);
        std::fs::set_permissions(project.outside(), open).unwrap();
    }
    let workspace = podman.container(&project, &root).open().unwrap();
    let saved = workspace.save(&Scope::new("test"), "made", "txt", b"new".into()).await.unwrap();
    workspace.close().await;
    let [file, folder] = [root.join(saved), root].map(|it| it.metadata().unwrap());
    assert_eq!((file.uid(), file.gid()), (folder.uid(), folder.gid()));
}

#[test]
fn the_command_line_takes_settings_from_the_host_and_the_container_goes_after_kill_9() {
    let podman = Podman::new();
    for whole_group in [false, true] {
        // Under Landlock no file can be made beside a denied one.
        let project = broken_project().file(".env", "KEY=1").file("up", "");
        project.write("toolbay.yaml", "sandbox: {deny_read: [.env]}");
        let reviewer = "---\nname: reviewer\ndescription: Reads with care\n---\nReview.\n";
        project.write(".claude/agents/reviewer.md", reviewer);
        let model = Server::start(
            Wire::Anthropic,
            [
                Turn::call("read_file", json!({"path": ".env"})),
                Turn::call("run_command", json!({"command": "readlink /bin/sh > up; sleep 600"})),
            ],
        );
        let mut agent = podman.toolbay(&project);
        agent.args([
            "agent",
            "-p",
            "go",
            "--yes",
            "--trusted",
            "--workspace",
            &format!("docker:{IMAGE}"),
        ]);
        agent.envs(model.env()).stdin(std::process::Stdio::null()).process_group(0);
        let mut agent = scopeguard::guard(agent.spawn().unwrap(), |mut it| drop(it.kill()));
        wait_until("the command runs", || {
            assert!(agent.try_wait().unwrap().is_none());
            std::fs::read(project.path("up")).is_ok_and(|it| it == b"busybox\n")
        });
        let requests = model.requests();
        assert_has(&format!("{:?}", requests[0]), "Reads with care");
        assert_has(&format!("{:?}", requests[1].messages.last()), ".env is denied");
        assert_eq!(podman.containers().len(), 1);

        let kill = if whole_group { kill_process_group } else { kill_process };
        kill(Pid::from_child(&agent), Signal::KILL).unwrap();
        agent.wait().unwrap();
        wait_until("the container is gone", || {
            std::thread::sleep(std::time::Duration::from_millis(300));
            podman.containers().is_empty()
        });
    }
}

#[test]
fn a_signing_key_in_the_project_is_out_of_the_containers_reach() {
    let (podman, project) = (Podman::new(), broken_project().file("audit.key", "the key"));
    let config = json!({"audit": {"signing_key": project.path("audit.key")}});
    project.write("../home/.config/toolbay/toolbay.yaml", config.to_string());
    let mut call = podman.toolbay(&project);
    call.args(["call", "run_command", "command=cat calc.sh audit.ke?", "--workspace"]);
    let (_, printed) = finish(call.arg(format!("docker:{IMAGE}")));
    assert!(printed.contains("add()") && !printed.contains("the key"), "{printed}");
}

#[test]
fn recordings_the_state_folder_and_the_users_git_hooks_are_guarded_as_on_the_host() {
    let (podman, project) = (Podman::new(), broken_project().file("state/toolbay/own", "add()"));
    succeeds(Command::new(peer("git")).args(["init", "--quiet"]).current_dir(project.root()));
    project.write("../gitconfig", "[core]\nhooksPath = my hooks\n");
    project.write("logs/.keep", "");
    let call = |words: &[&str]| {
        let mut call = podman.toolbay(&project);
        call.env("XDG_STATE_HOME", project.path("state"));
        call.env("GIT_CONFIG_GLOBAL", project.outside().join("gitconfig"));
        finish(call.arg("call").args(words))
    };
    assert_eq!(call(&["read_file", "path=calc.sh", "--record", "logs/r.json"]).0, 0);
    assert_has(&project.text("logs/r.json"), "calc.sh");

    let place = format!("--workspace=docker:{IMAGE}");
    for path in ["path=logs/r.json", "path=state/toolbay/own"] {
        assert_has(&call(&["read_file", path, &place]).1, "Toolbay's own files");
    }
    let (status, printed) = call(&["write_file", "path=my hooks/pre-push", "content=", &place]);
    assert!(status == 3 && printed.contains("protected"), "{printed}");
}

#[test]
fn the_config_opens_the_images_folders_and_variables_and_can_ask_for_a_backend() {
    let (podman, project) = (Podman::new(), Project::new());
    let run = |config: &str| {
        project.write("../home/.config/toolbay/toolbay.yaml", config);
        let (mut call, line) = (podman.toolbay(&project), "command=cat /app/file; echo $APP_MODE");
        call.env("APP_MODE", "the host's").args(["call", "run_command", line]);
        finish(call.arg(format!("--workspace=docker:{IMAGE}"))).1
    };
    assert_has(&run("{}"), "sandbox.read_roots");
    assert_has(&run("sandbox: {read_roots: [., /app], env: [APP_MODE]}"), "in the image\ntest\n");
    assert_has(&run("sandbox: {backend: bubblewrap}"), "ubblewrap");
}

#[tokio::test]
async fn a_protected_change_is_taken_back_though_the_container_is_killed() {
    let (podman, project) = (Podman::new(), Project::new().file("plant.sh", PLANT));
    let workspace = podman.container(&project, project.root()).open().unwrap();
    let kill = async {
        until("the file is planted", || project.path(".vscode/tasks.json").exists()).await;
        succeeds(podman.command().arg("kill").args(podman.containers()));
    };
    let run = call(&workspace, "run_command", json!({"command": "sh plant.sh"}));
    let (answer, ()) = tokio::join!(run, kill);
    assert_eq!(answer.code(), Some("connection_lost"), "{}", answer.text);
    workspace.close().await;
    assert!(!project.path(".vscode/tasks.json").exists(), "{}", answer.text);
    assert_eq!(podman.containers(), [""; 0]);
}

#[test]
fn what_cannot_start_says_why_and_leaves_no_container() {
    let (podman, project) = (Podman::empty(), Project::new());
    podman.import("localhost/bare", false);
    let fails = |place: &str, binary: &Path, cause: &str| {
        let mut call = podman.toolbay(&project);
        call.args(["call", "list_files", "--workspace", place]).env("TOOLBAY_LINUX_BINARY", binary);
        let (status, printed) = finish(&mut call);
        assert_ne!(status, 0);
        assert_has(&printed, cause);
    };
    let dynamic = Path::new("/bin/true");
    fails("podman:localhost/absent", dynamic, "no registry has it");
    fails("podman:localhost/bare", dynamic, "is not static, so it needs its libraries there");
    fails("podman:localhost/bare", Path::new("/absent"), "/absent is not a file");

    let mut foreign = std::fs::read(dynamic).unwrap();
    foreign[18] = if foreign[18] == 62 { 183 } else { 62 };
    project.write("foreign", foreign);
    fails("podman:localhost/bare", &project.path("foreign"), ", and the workspace has ");
    fails("docker:--privileged", dynamic, "a container needs an image");
    fails("docker:a,network=host", dynamic, "`network` is not an option of docker");
    assert_eq!(podman.containers(), [""; 0]);

    let mut call = project.command();
    call.args(["call", "list_files", "--workspace", "docker:a"]).env("PATH", project.root());
    assert_has(&finish(&mut call).1, "neither is on PATH");
}
