#![doc = include_str!("../README.md")]

#[macro_use]
mod enum_macros;
#[macro_use]
mod method_macros;

pub mod encode;
mod error;
mod frame;
mod generated;
mod method;
mod tagging;

pub use self::error::{DecodeError, RpcError};
pub use self::frame::{Frame, RequestId};
pub use self::generated::{
    CODEX_VERSION, ClientNotification, ClientRequest, ServerNotification, ServerRequest,
};
pub use self::method::{ClientMethod, Notification, ServerMethod, decode_response};

/// Every type of the protocol, under its name in Codex's schema.
pub mod types {
    pub use crate::generated::*;
}
