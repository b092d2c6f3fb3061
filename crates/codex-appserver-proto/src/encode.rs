//! Outgoing messages. Each is one line of JSON, without its line ending.

use serde::Serialize;

use crate::{ClientMethod, ClientNotification, RequestId, RpcError, ServerMethod};

/// Encodes the request that `params` belong to.
pub fn request<M: ClientMethod>(id: &RequestId, params: &M) -> serde_json::Result<Vec<u8>> {
    #[derive(Serialize)]
    struct Request<'a, P> {
        id: &'a RequestId,
        method: &'a str,
        params: &'a P,
    }
    serde_json::to_vec(&Request { id, method: M::METHOD, params })
}

/// Encodes a notification to the server.
pub fn notification(notification: &ClientNotification) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec(notification)
}

/// Encodes the answer to the server's request `id`, whose params were an `M`.
pub fn response<M: ServerMethod>(
    id: &RequestId,
    result: &M::Response,
) -> serde_json::Result<Vec<u8>> {
    #[derive(Serialize)]
    struct Response<'a, R> {
        id: &'a RequestId,
        result: &'a R,
    }
    serde_json::to_vec(&Response { id, result })
}

/// Encodes the refusal of the server's request `id`.
pub fn error(id: &RequestId, error: &RpcError) -> serde_json::Result<Vec<u8>> {
    #[derive(Serialize)]
    struct Refusal<'a> {
        id: &'a RequestId,
        error: &'a RpcError,
    }
    serde_json::to_vec(&Refusal { id, error })
}
