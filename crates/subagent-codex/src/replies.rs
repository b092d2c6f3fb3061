//! Answers to the requests that Codex sends us.

use codex_appserver_proto::types::{
    CommandExecutionApprovalDecision as CommandDecision, CommandExecutionRequestApprovalParams,
    CommandExecutionRequestApprovalResponse, FileChangeApprovalDecision as FileDecision,
    FileChangeRequestApprovalParams, FileChangeRequestApprovalResponse,
    FormMcpServerElicitationRequestParams, GrantedPermissionProfile, McpServerElicitationAction,
    McpServerElicitationRequestParams, McpServerElicitationRequestResponse, PermissionGrantScope,
    PermissionsRequestApprovalParams, PermissionsRequestApprovalResponse,
    ToolRequestUserInputParams, ToolRequestUserInputResponse,
};
use codex_appserver_proto::{RequestId, RpcError, ServerMethod, ServerRequest, encode};
use serde_json::value::RawValue;
use subagent_core::Decision;
use subagent_core::child::error_chain;

use crate::permission::{self, Denial, DeniedBy};

const METHOD_NOT_FOUND: i64 = -32601;

/// A request that has an answer. Answering consumes it, so none is answered twice.
#[derive(Debug)]
pub(crate) struct Question {
    id: RequestId,
    pub(crate) topic: Topic,
}

#[derive(Debug)]
pub(crate) enum Topic {
    Command(Box<CommandExecutionRequestApprovalParams>),
    FileChange(Box<FileChangeRequestApprovalParams>),
    Permissions(Box<PermissionsRequestApprovalParams>),
    /// Codex words this as an elicitation.
    ToolCall(Box<FormMcpServerElicitationRequestParams>),
    UserInput,
    Elicitation,
}

/// A request that has no safe answer. It gets `line`, a JSON-RPC error, and the run fails.
#[derive(Debug)]
pub(crate) struct Unanswerable {
    pub(crate) line: Vec<u8>,
    pub(crate) cause: String,
}

impl Unanswerable {
    fn new(id: &RequestId, cause: String) -> Self {
        let error = RpcError::new(METHOD_NOT_FOUND, "this client cannot answer the request");
        Self { line: encoded(encode::error(id, &error)), cause }
    }
}

impl Question {
    pub(crate) fn decode(
        id: RequestId,
        method: &str,
        params: Option<&RawValue>,
    ) -> Result<Self, Unanswerable> {
        let topic = match ServerRequest::decode(method, params) {
            Ok(ServerRequest::ItemCommandExecutionRequestApproval(params)) => {
                Topic::Command(params.into())
            }
            Ok(ServerRequest::ItemFileChangeRequestApproval(params)) => {
                Topic::FileChange(params.into())
            }
            Ok(ServerRequest::ItemPermissionsRequestApproval(params)) => {
                Topic::Permissions(params.into())
            }
            Ok(ServerRequest::ItemToolRequestUserInput(_)) => Topic::UserInput,
            Ok(ServerRequest::McpServerElicitationRequest(params)) => match params {
                McpServerElicitationRequestParams::Form(form) if is_tool_approval(&form) => {
                    Topic::ToolCall(form.into())
                }
                _ => Topic::Elicitation,
            },
            Ok(_) => {
                let cause = format!("Codex sent the request {method}, which has no safe answer");
                return Err(Unanswerable::new(&id, cause));
            }
            Err(error) => return Err(Unanswerable::new(&id, error_chain(&error))),
        };
        Ok(Self { id, topic })
    }

    pub(crate) fn label(&self) -> &'static str {
        match self.topic {
            Topic::Command(_) => permission::COMMAND,
            Topic::FileChange(_) => permission::FILE_CHANGE,
            Topic::Permissions(_) => permission::PERMISSIONS,
            Topic::ToolCall(_) => permission::TOOL_CALL,
            Topic::UserInput => permission::USER_INPUT,
            Topic::Elicitation => permission::ELICITATION,
        }
    }

    /// The reply when there is nobody to ask. It never grants anything.
    pub(crate) fn refuse(self) -> Result<(Vec<u8>, Denial), Unanswerable> {
        let decision = match &self.topic {
            Topic::Command(params) => refusal(
                params.available_decisions.as_deref(),
                &CommandDecision::Cancel,
                &CommandDecision::Decline,
            ),
            Topic::FileChange(params) => refusal(
                params.available_decisions.as_deref(),
                &FileDecision::Cancel,
                &FileDecision::Decline,
            ),
            _ => Some(Decision::Deny),
        };
        let denial = Denial { request: self.label(), by: DeniedBy::Unattended };
        match decision {
            Some(decision) => Ok((self.answer(decision), denial)),
            None => Err(Unanswerable::new(
                &self.id,
                "Codex asked for an approval and offered no way to refuse it".to_owned(),
            )),
        }
    }

    /// Codex honours `decline` even where it offers only `cancel`, which would end the turn.
    pub(crate) fn answer(self, decision: Decision) -> Vec<u8> {
        let id = &self.id;
        match self.topic {
            Topic::Command(_) => respond::<CommandExecutionRequestApprovalParams>(
                id,
                &CommandExecutionRequestApprovalResponse::new(match decision {
                    Decision::Allow => CommandDecision::Accept,
                    Decision::EndTurn => CommandDecision::Cancel,
                    _ => CommandDecision::Decline,
                }),
            ),
            Topic::FileChange(_) => respond::<FileChangeRequestApprovalParams>(
                id,
                &FileChangeRequestApprovalResponse::new(match decision {
                    Decision::Allow => FileDecision::Accept,
                    Decision::EndTurn => FileDecision::Cancel,
                    _ => FileDecision::Decline,
                }),
            ),
            Topic::Permissions(params) => {
                let mut granted = GrantedPermissionProfile::default();
                if decision == Decision::Allow {
                    granted.file_system = params.permissions.file_system;
                    granted.network = params.permissions.network;
                }
                let mut response = PermissionsRequestApprovalResponse::new(granted);
                response.scope = Some(PermissionGrantScope::Turn);
                respond::<PermissionsRequestApprovalParams>(id, &response)
            }
            Topic::UserInput => respond::<ToolRequestUserInputParams>(
                id,
                &ToolRequestUserInputResponse::new(Default::default()),
            ),
            Topic::ToolCall(_) if decision == Decision::Allow => {
                respond::<McpServerElicitationRequestParams>(
                    id,
                    &McpServerElicitationRequestResponse::new(McpServerElicitationAction::Accept),
                )
            }
            Topic::ToolCall(_) | Topic::Elicitation => {
                respond::<McpServerElicitationRequestParams>(
                    id,
                    &McpServerElicitationRequestResponse::new(McpServerElicitationAction::Decline),
                )
            }
        }
    }
}

fn is_tool_approval(form: &FormMcpServerElicitationRequestParams) -> bool {
    form.meta.as_ref().is_some_and(|meta| meta["codex_approval_kind"] == "mcp_tool_call")
}

fn refusal<D: PartialEq>(offered: Option<&[D]>, cancel: &D, decline: &D) -> Option<Decision> {
    match offered {
        Some(offered) if offered.contains(cancel) => Some(Decision::EndTurn),
        Some(offered) if !offered.contains(decline) => None,
        _ => Some(Decision::Deny),
    }
}

fn respond<M: ServerMethod>(id: &RequestId, response: &M::Response) -> Vec<u8> {
    encoded(encode::response::<M>(id, response))
}

pub(crate) fn encoded(line: serde_json::Result<Vec<u8>>) -> Vec<u8> {
    line.expect("the generated types hold only JSON values and maps with string keys")
}
