//! The stand-in servers refuse what the real ones do, so that passing against them means something.

use serde_json::{Value, json};
use toolbay_models::testing::{Script, Server, Wire};

use crate::{question, reading, step};

/// Sends a valid second request again with the value at each pointer replaced, or removed if null.
async fn refuses(wire: Wire, path: &str, cases: &[(&str, Value, &str)]) {
    let server = Server::start(wire, Script::from_fn(|_| reading().thinking("Hm.")));
    let (model, mut request) = (server.model(), question());
    step(&*model, &mut request).await;
    step(&*model, &mut request).await;
    let valid = server.bodies().remove(1);
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let send = async |body: &Value| {
        let post = client.post(server.base_url() + path).json(body).bearer_auth("scripted-key");
        let post =
            post.header("x-api-key", "scripted-key").header("anthropic-version", "2023-06-01");
        post.send().await.unwrap().status().as_u16()
    };
    assert_eq!(send(&valid).await, 200);
    for (pointer, value, said) in cases {
        let mut body = valid.clone();
        if value.is_null() {
            let (list, at) = pointer.rsplit_once('/').unwrap();
            body.pointer_mut(list).unwrap().as_array_mut().unwrap().remove(at.parse().unwrap());
        } else {
            *body.pointer_mut(pointer).unwrap_or_else(|| panic!("{pointer}: {valid}")) =
                value.clone();
        }
        assert_eq!(send(&body).await, 400, "{pointer}");
        let reason = server.rejections().pop().unwrap();
        assert!(reason.contains(said), "{pointer}: {reason}");
    }
}

#[tokio::test]
async fn anthropic() {
    let text = json!({"type": "text", "text": "Hi."});
    let marked = json!({"type": "text", "text": "Hi.", "cache_control": {"type": "ephemeral"}});
    let result = json!({"type": "tool_result", "tool_use_id": "call_1", "content": "hello"});
    let image = json!({"type": "image", "source": {"media_type": "image/bmp", "data": "AA=="}});
    let cases = [
        ("/messages/2", Value::Null, "no result comes first"),
        ("/messages/2/content/0/tool_use_id", json!("x"), "no tool call awaits"),
        ("/messages/2/content", json!([text, result]), "no result comes first"),
        ("/messages/2/content", json!([result, result]), "no tool call awaits"),
        ("/messages/2/content", json!([]), "must be non-empty"),
        ("/messages/2/content/0/content/0/text", json!(" "), "must be non-empty"),
        ("/messages/2/content/0/content/0", image, "unsupported media type"),
        ("/messages/1/content/0/thinking", json!("Altered."), "Invalid `signature`"),
        ("/model", json!("other"), "Invalid `signature`"),
        ("/messages/0/content/0/text", json!("Read b."), "bound to a different conversation"),
        ("/tools/0/description", json!("New."), "bound to a different conversation"),
        ("/messages/1/content/1", Value::Null, "final block cannot be thinking"),
        ("/messages/1/content/1/id", json!("a.b"), "does not match the pattern"),
        ("/messages/1/content/1/input", json!("{}"), "must be an object"),
        ("/system", json!([marked, marked, marked]), "maximum of 4"),
        ("/messages", json!([{"role": "assistant", "content": "Hi."}]), "must end with a user"),
    ];
    refuses(Wire::Anthropic, "/v1/messages", &cases).await;
}

#[tokio::test]
async fn responses() {
    let cases = [
        ("/input/3", Value::Null, "no result comes first"),
        ("/input/3/call_id", json!("x"), "no tool call awaits"),
        ("/input/1", Value::Null, "without its required 'reasoning' item"),
        ("/input/2", Value::Null, "without its required following item"),
        ("/input/1/encrypted_content", json!("x"), "could not be verified"),
        ("/input/2/arguments", json!({}), "must be a string"),
        ("/input/0/content", json!([]), "must be non-empty"),
        ("/tools/0/name", json!("a.b"), "does not match the pattern"),
    ];
    refuses(Wire::Responses, "/responses", &cases).await;
}

#[tokio::test]
async fn chat() {
    let image = json!([{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}]);
    let cases = [
        ("/messages/3", Value::Null, "no result comes first"),
        ("/messages/2", Value::Null, "must come first"),
        ("/messages/3/tool_call_id", json!("x"), "no tool call awaits"),
        ("/messages/3/content", image, "only a user can send images"),
        ("/messages/2/tool_calls/0/function/arguments", json!("{"), "a string of JSON"),
        ("/messages/1/content", json!(""), "must be non-empty"),
    ];
    refuses(Wire::Chat, "/chat/completions", &cases).await;
}
