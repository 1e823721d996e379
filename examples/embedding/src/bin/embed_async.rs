//! The short way on tokio, with a session and a narrow grant. It changes only files in memory.

use toolbay_runtime::{Call, Grant, MemoryFs, Session, Toolbay, json};

#[tokio::main]
async fn main() -> Result<(), toolbay_runtime::Error> {
    let files = MemoryFs::new("/app").with_file("src/greeting.txt", "hello\n");
    let grant = Grant::read_only().with_write_roots(["src"]);
    let bay = Toolbay::builder().fs(files.clone()).grant(grant).build()?;
    let session = Session::new();

    for (tool, arguments) in [
        ("read_file", json!({"path": "src/greeting.txt"})),
        ("write_file", json!({"path": "src/greeting.txt", "content": "goodbye\n"})),
        ("write_file", json!({"path": "README.md", "content": "Not in src.\n"})),
    ] {
        let answer = bay.call(Call::new(tool, arguments).session(&session)).await;
        println!("{tool}: {}", answer.code().unwrap_or("ok"));
    }
    print!("{}", String::from_utf8_lossy(&files.read("src/greeting.txt").unwrap_or_default()));
    Ok(())
}
