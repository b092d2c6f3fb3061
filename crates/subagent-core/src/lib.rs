#![doc = include_str!("../README.md")]

mod approval;
mod capability;
#[cfg(feature = "child")]
pub mod child;
mod class;
#[cfg(feature = "conformance")]
pub mod conformance;
mod cost;
mod depth;
mod diagnostic;
mod error;
mod event;
mod fake;
mod image;
pub mod jobs;
#[doc(hidden)]
pub mod json;
pub mod lifecycle;
#[doc(hidden)]
pub mod listing;
mod mcp_server;
mod notice;
#[cfg(feature = "npm")]
#[doc(hidden)]
pub mod npm;
mod origin;
mod owned_task;
mod provider;
mod registry;
mod request;
mod result;
mod review;
mod run;
pub mod session;
mod stored;
#[cfg(feature = "structured")]
mod structured;
mod supervisor;
#[cfg(test)]
mod tests;
mod unwind;
mod workspace;

pub use approval::{Approval, ApprovalKind, Decision};
pub use capability::{Capabilities, Capability, ToolKind};
pub use class::FailureClass;
pub use cost::Cost;
pub use depth::delegation_depth;
pub use diagnostic::{Diagnostic, PermissionFact, Remedy, category};
pub use error::{ControlError, RequestError, StartError};
pub use event::{Emitter, Event, Events, PlanStep, Status};
pub use fake::FakeProvider;
pub use image::{Image, ImageError};
pub use mcp_server::McpServer;
pub use notice::{Notice, NoticeKind, Sandbox};
pub use origin::Origin;
pub use provider::Provider;
pub use registry::{Registry, RegistryError};
pub use request::Request;
pub use result::{Block, ConversationId, RunResult, StopReason, Usage};
pub use review::{Finding, LeftOut, Location, Omission, Review, ReviewVerdict};
pub use run::{Run, RunId};
pub use stored::{StoredFailure, StoredResult};
#[cfg(feature = "structured")]
pub use structured::{OutputSchema, SchemaError, TypedError, run_typed};
pub use tokio_util::sync::CancellationToken;
pub use workspace::{Workspace, WorkspaceError};
