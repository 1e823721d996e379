//! Whatever is done to a history, the provider accepts it, and keeps the thinking that it can.

use serde_json::json;
use toolbay_models::testing::{Script, Server, Turn, Wire};
use toolbay_models::{Error, Event, Message, Part, Request, Role, StopReason, ToolResult};

use crate::{configured, picture, question, reading, step, tool, watch};

/// Thinks "1", "2" and so on, and reads a file each time.
fn thinker(wire: Wire) -> Server {
    let mut count = 0;
    let script = Script::from_fn(move |_| {
        count += 1;
        Turn::text("Reading.").and_call("read_file", "{}").thinking(count.to_string())
    });
    Server::start(wire, script)
}

/// The thinking in the last request.
fn thoughts(server: &Server) -> String {
    let parts = server.requests().pop().unwrap().messages.into_iter().flat_map(|m| m.content);
    parts
        .filter_map(|part| if let Part::Thinking { text } = part { Some(text) } else { None })
        .collect()
}

fn stored(messages: &[Message]) -> Vec<Message> {
    serde_json::from_str(&serde_json::to_string(messages).unwrap()).unwrap()
}

#[tokio::test]
async fn thinking_survives_a_transcript_and_a_new_process() {
    for &wire in Wire::ALL {
        let (first, second, mut request) = (thinker(wire), thinker(wire), question());
        step(&*first.model(), &mut request).await;
        step(&*first.model(), &mut request).await;
        request.messages = stored(&request.messages);
        let reply = step(&*second.model(), &mut request).await;
        assert_eq!(thoughts(&second), "12", "{wire:?}");
        assert_eq!(reply.message.tool_calls().next().unwrap().id, "call_3");
    }
}

#[tokio::test]
async fn an_edit_drops_just_the_thinking_that_was_bound_to_it() {
    type Edit = fn(&mut Request);
    let edits: [(Edit, &str, &str); 5] = [
        (|r| r.messages[4] = Message::results([ToolResult::new("call_2", "gone")]), "124", "1234"),
        (|r| r.tools.push(tool("grep")), "4", "1234"),
        (|r| r.system.push('!'), "4", "1234"),
        (|r| drop(r.messages.splice(..3, [Message::user("A summary.")])), "4", "234"),
        (|r| r.messages[3].content[1] = Part::text("Redacted."), "14", "134"),
    ];
    for &wire in Wire::ALL {
        for (at, (edit, bound, unbound)) in edits.into_iter().enumerate() {
            let (server, mut request) = (thinker(wire), question());
            let model = server.model();
            for turn in 1..=5 {
                if turn == 4 {
                    edit(&mut request);
                }
                step(&*model, &mut request).await;
            }
            let kept = if wire == Wire::Anthropic { bound } else { unbound };
            assert_eq!(thoughts(&server), kept, "{wire:?}, edit {at}");
        }
    }
}

#[tokio::test]
async fn another_model_is_sent_none_of_the_thinking() {
    for &from in Wire::ALL {
        for &to in Wire::ALL {
            let (first, second, mut request) = (thinker(from), thinker(to), question());
            let other = configured(&second, |c| c.name = Some(second.model_name() + "-2"));
            step(&*first.model(), &mut request).await;
            step(&*other, &mut request).await;
            assert_eq!(thoughts(&second), "", "{from:?} to {to:?}");
            assert_eq!(second.requests()[0].messages[1].text(), "Reading.");
            step(&*first.model(), &mut request).await;
            assert_eq!(thoughts(&first), "1", "{from:?} to {to:?} and back");
        }
    }
}

#[tokio::test]
async fn thinking_that_is_refused_anyway_is_dropped_for_good() {
    for (wire, field) in [(Wire::Anthropic, "signature"), (Wire::Responses, "encrypted_content")] {
        let (server, mut request) = (thinker(wire), question());
        let model = server.model();
        step(&*model, &mut request).await;
        let mut turn = json!(request.messages[1]);
        turn["origin"]["items"][0][field] = json!("of another account");
        request.messages[1] = serde_json::from_value(turn).unwrap();

        let (reply, events) = watch(&*model, &request).await;
        assert!(matches!(events[0], Event::Retry { .. }), "{events:?}");
        request.messages.push(reply.unwrap().message);
        request.messages = stored(&request.messages);
        step(&*model, &mut request).await;
        assert_eq!((thoughts(&server).as_str(), server.rejections().len()), ("2", 1), "{wire:?}");
    }
}

#[tokio::test]
async fn a_turn_of_nothing_but_thinking_is_left_out() {
    for &wire in Wire::ALL {
        let long = Turn::default().thinking("On and on").stop(StopReason::MaxTokens);
        let server = Server::start(wire, [long, Turn::default(), Turn::text("Done.")]);
        let (model, mut request) = (server.model(), question());
        for _ in 0..3 {
            step(&*model, &mut request).await;
            request.messages.push(Message::user("Go on."));
        }
        assert_eq!(server.requests()[2].messages.len(), 1, "{wire:?}");
    }
}

#[tokio::test]
async fn any_run_of_edits_leaves_a_history_that_is_accepted() {
    for &wire in Wire::ALL {
        let server = thinker(wire);
        let model = server.model();
        for seed in 0..12 {
            let (mut random, mut request) = (fastrand::Rng::with_seed(seed), question());
            for _ in 0..8 {
                step(&*model, &mut request).await;
                let messages = &mut request.messages;
                let (at, other) =
                    (random.usize(1..messages.len()), random.usize(1..messages.len()));
                match random.u8(..9) {
                    0 => drop(messages.remove(at)),
                    1 => messages.swap(at, other),
                    2 => messages.insert(at, Message::user("Wait.")),
                    3 => messages.insert(at, messages[other].clone()),
                    4 => messages[at].content.clear(),
                    5 => messages[at].content.insert(0, Part::text(" ")),
                    6 => messages[at].content.push(Part::Picture(picture())),
                    7 => messages[at] = Message::results([ToolResult::error("call_1", "")]),
                    _ => request.tools.clear(),
                }
                request.messages.push(Message::user("Go on."));
            }
        }
        assert_eq!(server.rejections(), [""; 0]);
    }
}

#[tokio::test]
async fn a_call_that_a_crash_left_unanswered_is_answered() {
    for &wire in Wire::ALL {
        let (server, mut request) = (Server::start(wire, vec![reading(); 2]), question());
        step(&*server.model(), &mut request).await;
        request.messages[2] = Message::user("Go on.");
        step(&*server.model(), &mut request).await;
        let last = server.requests()[1].messages[2].clone();
        assert_eq!(last.tool_results().next().unwrap().call_id, "call_1");
        assert_eq!(last.text(), "Go on.");
    }
}

#[tokio::test]
async fn a_request_that_no_provider_takes_is_not_sent() {
    let server = thinker(Wire::Anthropic);
    type Spoil = fn(&mut Request);
    let cases: [(Spoil, &str); 5] = [
        (|r| r.messages.clear(), "nothing to reply to"),
        (|r| r.messages[0] = Message::user("\n"), "nothing to reply to"),
        (|r| r.messages.push(Message::assistant("Hi.")), "nothing to reply to"),
        (|r| r.tools.push(tool("a.b")), "\"a.b\""),
        (|r| r.temperature = Some(f64::NAN), "temperature"),
    ];
    for (spoil, said) in cases {
        let mut request = question();
        spoil(&mut request);
        let error = watch(&*server.model(), &request).await.0.unwrap_err();
        assert!(matches!(&error, Error::Invalid(message) if message.contains(said)), "{error}");
    }
    assert_eq!(server.bodies().len(), 0);
}

#[test]
fn the_stored_form_is_that_of_version_1() {
    let mut message = Message::results([ToolResult::error("c", "no").picture(picture())]);
    message.content.push(Part::text("Hi."));
    let picture = json!({"media_type": "image/png", "data": "iVBORw0KGgoAAAANSUhEUg=="});
    let form = json!({"role": "user", "content": [
        {"type": "tool_result", "call_id": "c", "text": "no", "pictures": [picture], "is_error": true},
        {"type": "text", "text": "Hi."},
    ]});
    assert_eq!((toolbay_models::FORMAT_VERSION, json!(message)), (1, form.clone()));
    let read: Message = serde_json::from_value(form).unwrap();
    assert_eq!((read.role, read), (Role::User, message));
}
