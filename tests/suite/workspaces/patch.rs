//! The patch of a sandbox's changes, as git applies it.

use super::stand_in::StandIn;
use super::*;

const MAKE: &str = r#"set -e
printf 'one\r\ntwo\r\n' > crlf; printf 'a\rb\nc' > open; printf 'caf\351\n' > latin1
seq 1 200 > long; head -c 3000 /dev/urandom > binary; printf '\0' >> binary; cp binary 'old binary'
: > empty; echo x > emptied; echo x > mode; echo x > 'to link'; echo x > 'to folder'
mkdir deep; echo x > deep/gone; ln -s crlf link; ln -s crlf 'to file'; echo ignored > .gitignore"#;

const CHANGE: &str = r#"set -e
printf 'one\r\n2\r\n' > crlf; printf 'a\rb\nd' > open; printf 'th\351\n' >> latin1
sed -i '1d; 50s/$/!/; 53d; 120a new
$d' long
head -c 100 binary >> binary; rm 'old binary' empty 'to link' 'to folder' 'to file'; rm -r deep
: > emptied; : > 'new empty'; chmod +x mode; ln -sfn open link; ln -s long 'to link'
mkdir 'to folder'; echo y > 'to folder/file'; echo y > 'to file'; printf '\0\1' > 'new binary'
echo y > "$(printf 'a "b"\t\\ \303\251\nc')"; chmod +x 'new binary'"#;

const LIST: &str = r#"find . \( -type f -o -type l \) -printf '%p %y %l\n' | sort
find . -type f -perm -u+x | sort; find . -type f -exec cksum {} + | sort"#;

fn shell(folder: &std::path::Path, lines: &str) -> String {
    succeeds(Command::new("sh").args(["-c", lines]).current_dir(folder))
}

#[tokio::test]
async fn git_applies_every_kind_of_change() {
    let (stand_in, project) = (StandIn::start("vercel"), Project::new());
    shell(project.root(), MAKE);
    let (patch, notices) = (project.outside().join("patch"), Arc::new(Mutex::new(String::new())));
    let (noted, hosted) = (notices.clone(), stand_in.hosted().binary(small_binary(&project)));
    let hosted = hosted.on_notice(move |it| *noted.lock().unwrap() += it);
    let workspace = hosted.upload(project.root(), |_| true).patch(&patch).open().unwrap();
    workspace.describe().await.unwrap();
    let there = stand_in.path("");
    assert_eq!(shell(&there, LIST), shell(project.root(), LIST));

    shell(&there, CHANGE);
    let expected = shell(&there, LIST);
    shell(&there, "echo y > ignored; truncate -s 65M huge");
    workspace.close().await;
    apply(&project, &patch);
    assert_eq!(shell(project.root(), LIST), expected);
    assert_has(&notices.lock().unwrap(), "huge (it is over 64 MiB)");
}

#[test]
fn the_printed_command_brings_back_all_work_from_a_subfolder_with_ignored_files() {
    const PROGRAM: &str = r#"
from toolbay import Toolbay
with Toolbay(".", workspace="e2b:,upload", write=True) as bay:
    bay.call("write_file", {"path": "lib/new.py", "content": "new"})
    line = "cat lib/core.py > copy; echo 2 >> lib/core.py; mkdir out; touch out/a lib/b 'own[1]' a.tmp"
    bay.call("run_command", {"command": line + "; touch 'b\nc.log'"})
"#;
    let (stand_in, project) = (StandIn::start("e2b"), Project::new());
    let make = r#"git init -q; mkdir -p 'my app/lib' 'my app/gone' ../other; echo x > ../other/file
        echo 'own*' > .git/info/exclude; printf '*.log\n/my app/out/\n/a.tmp\n' > .gitignore
        cd 'my app'; echo lib > .gitignore
        echo 1 > lib/core.py; echo x > gone/file; echo mine > 'own[1]'; git add -f lib gone
        rm -r gone; ln -s ../../other gone"#;
    shell(project.root(), make);
    let mut python = interpreter("python3", &project, &stand_in.toolbay(&project));
    let printed = succeeds(python.current_dir(project.path("my app")).args(["-c", PROGRAM]));
    assert_has(&printed, "that skips new files whose names are taken here: own[1]\n");
    assert_has(&printed, "the patch leaves out what .gitignore names: b\\nc.log, lib/b, out\n");
    assert!(stand_in.path("gone").is_symlink() && !stand_in.path("gone/file").exists());

    shell("/".as_ref(), printed.split_once("run: ").unwrap().1.lines().next().unwrap());
    for (path, text) in [
        ("lib/core.py", "1\n2\n"),
        ("lib/new.py", "new"),
        ("copy", "1\n"),
        ("a.tmp", ""),
        ("own[1]", "mine\n"),
    ] {
        assert_eq!(project.text(&format!("my app/{path}")), text);
    }
}

#[tokio::test]
async fn one_not_found_at_the_last_save_loses_nothing() {
    let (stand_in, project) = (StandIn::start("daytona"), Project::new());
    let (patch, hosted) = (project.outside().join("patch"), stand_in.hosted());
    let workspace = hosted.binary(small_binary(&project)).patch(&patch).open().unwrap();
    workspace.describe().await.unwrap();
    shell(&stand_in.path(""), "echo work > made");
    stand_in.cause("lose-logs");
    workspace.close().await;
    apply(&project, &patch);
    assert_eq!(
        (project.text("made"), &stand_in.sandbox()["state"]),
        ("work\n".into(), &json!("deleted"))
    );
}

#[tokio::test]
async fn a_folder_that_cannot_be_read_costs_no_other_change() {
    let (stand_in, project) = (StandIn::start("e2b"), Project::new());
    let as_user = match rustix::process::geteuid().is_root() {
        true => "setpriv --bounding-set=-dac_override,-dac_read_search",
        false => "",
    };
    let (patch, program) = (project.outside().join("patch"), project.outside().join("toolbay"));
    write_program(&program, &format!("exec {as_user} {:?} \"$@\"", binary()));
    let notices = Arc::new(Mutex::new(String::new()));
    let (noted, hosted) = (notices.clone(), stand_in.hosted().binary(program).patch(&patch));
    let workspace = hosted.on_notice(move |it| *noted.lock().unwrap() += it).open().unwrap();
    workspace.describe().await.unwrap();
    shell(&stand_in.path(""), "echo work > made; mkdir -m 0 locked");
    workspace.close().await;
    apply(&project, &patch);
    assert_eq!(project.text("made"), "work\n");
    assert_has(&notices.lock().unwrap(), "locked: ");
}
