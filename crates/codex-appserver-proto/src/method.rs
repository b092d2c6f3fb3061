//! Ties params to their method's name and response.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::DecodeError;

/// The params of a request that the client sends.
pub trait ClientMethod: Serialize {
    /// The method's name on the wire.
    const METHOD: &'static str;
    /// What the server answers with.
    type Response: DeserializeOwned;
}

/// The params of a request that the server sends.
pub trait ServerMethod {
    /// The method's name on the wire.
    const METHOD: &'static str;
    /// What the client answers with.
    type Response: Serialize;
}

/// Params that belong to exactly one notification.
pub trait Notification {
    /// The method's name on the wire.
    const METHOD: &'static str;
}

/// Decodes the result of a request whose params were an `M`.
pub fn decode_response<M: ClientMethod>(result: &RawValue) -> Result<M::Response, DecodeError> {
    decode_result(M::METHOD, result)
}

pub(crate) fn decode_result<T: DeserializeOwned>(
    method: &'static str,
    result: &RawValue,
) -> Result<T, DecodeError> {
    serde_json::from_str(result.get()).map_err(|source| DecodeError::Response { method, source })
}

/// Absent params read as an empty object, which is enough where no field is required.
pub(crate) fn decode_params<T: DeserializeOwned>(
    method: &'static str,
    params: Option<&RawValue>,
) -> Result<T, DecodeError> {
    serde_json::from_str(params.map_or("{}", RawValue::get))
        .map_err(|source| DecodeError::Params { method, source })
}
