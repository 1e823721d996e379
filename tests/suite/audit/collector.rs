//! Records on their way to an OpenTelemetry collector, which OpenTelemetry's own types decode.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;

use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use prost::Message;

use super::{USER_CONFIG, finish, says, toolbay};
use crate::support::Project;

fn project(listener: &TcpListener) -> Project {
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let otlp = format!("{{endpoint: '{endpoint}', headers: {{x-key: {{secret: {{env: KEY}}}}}}}}");
    Project::new().file(USER_CONFIG, format!("audit_log: ../../../log\naudit: {{otlp: {otlp}}}"))
}

fn write(project: &Project) -> Command {
    let mut command = toolbay(project, "call write_file path=a content=x");
    command.env("KEY", "open sesame");
    command
}

/// Takes one request, and returns its head and the bodies of its records.
fn receive(listener: &TcpListener) -> (String, Vec<String>) {
    let (mut stream, mut head) = (BufReader::new(listener.accept().unwrap().0), String::new());
    while !head.ends_with("\r\n\r\n") {
        assert_ne!(stream.read_line(&mut head).unwrap(), 0, "{head}");
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let mut body = vec![0; length.parse().unwrap()];
    stream.read_exact(&mut body).unwrap();
    let answer = b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\nconnection: close\r\n\r\n";
    stream.get_mut().write_all(answer).unwrap();
    let request = ExportLogsServiceRequest::decode(&body[..]).unwrap();
    let scopes = request.resource_logs.into_iter().flat_map(|it| it.scope_logs);
    let texts = scopes.flat_map(|it| it.log_records).map(|it| match it.body.unwrap().value {
        Some(Value::StringValue(text)) => text,
        other => panic!("{other:?}"),
    });
    (head, texts.collect())
}

#[test]
fn a_collector_gets_each_line_of_the_log() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let project = project(&listener);
    says(&project, "call list_files", 2, "the secret for x-key names $KEY, which is not set");
    let (sender, requests) = std::sync::mpsc::channel();
    std::thread::spawn(move || while sender.send(receive(&listener)).is_ok() {});
    // One on loopback needs no root certificates, and is not reached through the user's proxy.
    let (proxy, mut call) = (TcpListener::bind("127.0.0.1:0").unwrap(), write(&project));
    call.env("HTTP_PROXY", format!("http://{}", proxy.local_addr().unwrap()));
    call.env_remove("NO_PROXY").env_remove("no_proxy");
    finish(call.env("SSL_CERT_FILE", "/dev/null").env_remove("SSL_CERT_DIR"), 0);
    let mut lines = Vec::new();
    while lines.len() < 2 {
        let (head, more) = requests.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
        assert!(
            head.starts_with("POST /v1/logs ") && head.contains("x-key: open sesame"),
            "{head}"
        );
        lines.extend(more);
    }
    assert_eq!(lines, project.text("../log").lines().collect::<Vec<_>>());
}

#[test]
fn a_collector_that_never_answers_stops_no_call() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let project = project(&listener);
    let (_, warnings) = finish(&mut write(&project), 0);
    assert!(warnings.contains("the collector"), "{warnings}");
    assert_eq!(project.text("a"), "x");
    says(&project, "log verify", 0, "records: 2");
}

#[test]
fn https_with_no_root_certificates_names_the_remedy() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let project = project(&listener);
    project.write(USER_CONFIG, project.text(USER_CONFIG).replace("http:", "https:"));
    let mut call = write(&project);
    let (_, said) = finish(call.env("SSL_CERT_FILE", "/dev/null").env_remove("SSL_CERT_DIR"), 2);
    assert!(said.contains("no root certificates; install the package ca-certificates"), "{said}");
}
