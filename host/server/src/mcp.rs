//! MCP over streamable HTTP. Each caller has an endpoint of their own, so a session's id means
//! nothing to anyone else. The stateless revision has no sessions: there a caller is one.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use axum::Extension;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::Method;
use axum::response::Response;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult,
    PaginatedRequestParams, ProtocolVersion, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::Deserialize;
use toolbay_harness::Caller;

use crate::app::App;
use crate::auth::Visitor;
use crate::lock;
use crate::refusal::{Refusal, Result};
use crate::sessions::Sessions;

const SESSION_HEADER: &str = "mcp-session-id";

/// By caller.
#[derive(Default)]
pub(crate) struct Endpoints(Mutex<HashMap<String, Arc<Endpoint>>>);

struct Endpoint {
    service: StreamableHttpService<Handler, Sessions>,
    sessions: Arc<Sessions>,
    /// Held from counting the sessions to making one.
    opening: tokio::sync::Mutex<()>,
}

impl Endpoints {
    pub async fn sessions(&self) -> usize {
        let (all, mut count) = (lock(&self.0).clone(), 0);
        for endpoint in all.values() {
            count += endpoint.sessions.count().await;
        }
        count
    }

    fn of(&self, app: &Arc<App>, caller: &Caller) -> Arc<Endpoint> {
        let mut all = lock(&self.0);
        let new = || Endpoint::new(app, caller.clone()).into();
        all.entry(caller.id().into()).or_insert_with(new).clone()
    }
}

impl Endpoint {
    fn new(app: &Arc<App>, caller: Caller) -> Self {
        // Host and Origin have been checked, for all routes alike.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_max_request_body_bytes(app.max_body_bytes())
            .with_cancellation_token(app.stop.child_token());
        let (app, sessions) = (Arc::downgrade(app), Arc::new(Sessions::new()));
        let handler = move || Handler::new(&app, &caller);
        let service = StreamableHttpService::new(handler, sessions.clone(), config);
        Self { service, sessions, opening: Default::default() }
    }
}

pub(crate) async fn answer(
    State(app): State<Arc<App>>,
    Extension(visitor): Extension<Visitor>,
    request: Request,
) -> Result<Response> {
    #[derive(Deserialize)]
    struct Message {
        method: String,
    }
    let endpoint = app.mcp.of(&app, visitor.among(app.settings.mcp)?);
    let (head, body) = request.into_parts();
    let body = app.bytes(body).await?;
    // rmcp takes an id that is not text for none, and may read a body that `Message` cannot.
    let opens = head.method == Method::POST
        && head.headers.get(SESSION_HEADER).is_none_or(|id| id.to_str().is_err())
        && !serde_json::from_slice(&body).is_ok_and(|it: Message| it.method != "initialize");
    let _opening = if opens { Some(endpoint.opening.lock().await) } else { None };
    let most = app.settings.max_sessions_each;
    if opens && endpoint.sessions.count().await >= most {
        return Err(Refusal::limit(format!(
            "You are at your limit of MCP sessions, {most}. End one with DELETE, \
             or wait until one has been idle for 30 minutes."
        )));
    }
    let response = endpoint.service.handle(Request::from_parts(head, Body::from(body))).await;
    Ok(response.map(Body::new))
}

/// Made for each session, and for each stateless request.
struct Handler {
    app: Arc<App>,
    is_admin: bool,
    own: toolbay_mcp::Server,
    stateless: toolbay_mcp::Server,
}

impl Handler {
    fn new(app: &Weak<App>, caller: &Caller) -> std::io::Result<Self> {
        let app = app.upgrade().ok_or_else(|| std::io::Error::other("the server has stopped"))?;
        let (project, is_admin, caller) = (app.project(), caller.is_admin(), caller.id());
        let new = || toolbay_mcp::Server::new(project.bay.clone()).caller(format!("{caller} mcp"));
        let stateless = lock(&project.stateless).entry(caller.into()).or_insert_with(new).clone();
        Ok(Self { own: new(), stateless, app, is_admin })
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        self.own.get_info()
    }

    async fn list_tools(
        &self,
        page: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        self.own.list_tools(page, context).await
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        mut context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let _permit = match self.app.calls.try_acquire() {
            Ok(permit) => permit,
            Err(error) => {
                let refusal = Refusal::no_permit(&error, self.app.settings.max_calls, "calls");
                let text =
                    ContentBlock::text(format!("The call was not made. {}", refusal.message));
                return Ok(CallToolResponse::Complete(CallToolResult::error(vec![text])));
            }
        };
        if !self.is_admin {
            // A client that can show no form is asked nothing, so what would ask is denied.
            context.meta.set_client_capabilities(Default::default());
        }
        let first = ProtocolVersion::V_2026_07_28;
        let stateless = context.protocol_version().is_some_and(|it| it.as_str() >= first.as_str());
        let server = if stateless { &self.stateless } else { &self.own };
        let answer = self.app.stop.run_until_cancelled(server.call_tool(request, context)).await;
        answer.unwrap_or_else(|| Err(ErrorData::internal_error(Refusal::stopping().message, None)))
    }
}
